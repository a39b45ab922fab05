"""Self-training: the control that gets no reward."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym import MtgymError
from mtgym.search import sample
from mtgym.training import Batch, Context, Method, likelihood_loss


@dataclass(kw_only=True)
class SelfTraining(Method):
    """The likelihood of the model's own output: REINFORCE with a constant reward."""

    family: ClassVar[str] = "control"

    lr: float = 1e-4
    """The peak learning rate. With no signal to follow, a higher one only does more harm."""
    samples: int | None = None
    """Outputs for each source. By default 8 sampled, or the greedy one."""
    temperature: float = 0.8
    """The policy is softmax(logits / temperature), in sampling and in the loss alike."""
    greedy: bool = False
    """Train on the greedy output. This sharpens the model; sampled, the mean gradient is 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature", *(() if self.samples is None else ("samples",)))
        if self.greedy and self.samples not in (None, 1):
            raise MtgymError("A source has one greedy output, so greedy needs samples = 1.")

    def loss(self, context: Context, batch: Batch) -> Tensor:
        outputs = sample(
            context.decoder,
            batch.sources,
            batch.caps,
            samples=self.samples or (1 if self.greedy else 8),
            temperature=0.0 if self.greedy else self.temperature,
        )
        sequences = outputs.sequences
        context.charge(len(sequences))
        context.log(entropy=outputs.entropy[sequences.mask].mean())
        context.log_length_ratio(batch, sequences)
        return likelihood_loss(context.predict(batch, sequences).at_temperature(self.temperature))
