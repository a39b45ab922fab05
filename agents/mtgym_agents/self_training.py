"""Self-training: the control that gets no reward."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym import MtgymError
from mtgym.search import sample
from mtgym.training import Batch, Context, Method, likelihood_loss, usual_rate


@dataclass(kw_only=True)
class SelfTraining(Method):
    """Maximum likelihood on the model's own samples: a control that uses no reward.

    It is REINFORCE with a constant reward. Compare an agent with it to see how much of the agent's
    gain is due to the reward (Choshen et al., 2020).
    """

    family: ClassVar[str] = "control"

    lr: float = usual_rate(1e-4)
    """The peak learning rate. It is low because there is no reward to learn from, so larger steps
    only damage the model."""
    samples: int | None = None
    """Translations generated for each source sentence. By default 8, or 1 with --greedy."""
    temperature: float = 0.8
    """Temperature of the policy, softmax(logits / temperature), in both sampling and the loss."""
    greedy: bool = False
    """Train on the greedy translation instead of on samples. This sharpens the model, whereas the
    expected gradient on samples is 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature", *(() if self.samples is None else ("samples",)))
        if self.greedy and self.samples not in (None, 1):
            raise MtgymError("A source has one greedy output, so greedy needs samples = 1.")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Nothing pulls it towards the initial model, but a larger batch makes it drift less."""
        return super().tuning_ranges | {"batch_size": (16, 128), "temperature": (0.5, 1.0)}

    def loss(self, context: Context, batch: Batch) -> Tensor:
        outputs = sample(
            context.decoder,
            batch.sources,
            batch.caps,
            samples=self.samples or (1 if self.greedy else 8),
            temperature=0.0 if self.greedy else self.temperature,
        )
        sequences = outputs.sequences
        context.charge_translations(batch, sequences)
        context.log(entropy=outputs.entropy[sequences.mask].mean())
        context.log_length_ratio(batch, sequences)
        return likelihood_loss(context.predict(batch, sequences).at_temperature(self.temperature))
