"""Maximum likelihood: the warm start, the control and the skyline."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from mtgym import MtgymError, require
from mtgym.models import LeftToRight, Sequences
from mtgym.training import Batch, Context, Method, by_start, likelihood_loss, usual_batch


@dataclass(kw_only=True)
class MaximumLikelihood(Method):
    """Supervised training: maximum likelihood on references, with label smoothing and dropout.

    It trains the model that other methods start from, and is the supervised comparison in
    benchmarks.

    With `--decoder-class left-to-right --init none`, it trains the frozen model of
    `mtgym/Simultaneous-v0`, and leaves a fifth of the sources unread for the agents.
    """

    family: ClassVar[str] = "likelihood"
    default_episodes: ClassVar[int] = 250_000
    reads_references = True
    needs_warm_start: ClassVar[bool] = False

    batch_size: int = usual_batch(128)
    """Source sentences in a batch."""
    lr: float = by_start(3e-3, trained=6e-4, huggingface=3e-5, adapter=5e-4)
    """The peak learning rate: 3e-3 from random weights or the task's shipped warm start, and 6e-4
    from any other trained model."""
    lr_warmup: float = 0.05
    """The fraction of the budget over which the learning rate rises to its peak."""
    label_smoothing: float = 0.1
    """The fraction of each target token's probability that is spread evenly over the vocabulary. 0
    turns smoothing off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.label_smoothing < 1:
            raise MtgymError(f"label_smoothing must be in [0, 1), got {self.label_smoothing}.")

    def pairs(self, context: Context, batch: Batch) -> tuple[Batch, Sequences]:
        """The sources to train on and K targets for each. Override this to augment them."""
        return batch, context.references(batch)

    def loss(self, context: Context, batch: Batch) -> Tensor:
        decoder, own_loss = context.decoder, None
        if isinstance(decoder, LeftToRight):
            batch, targets = self.pairs(context, _without_reserved(context, batch))
            predictions, own_loss = decoder.score_while_reading(batch.sources, targets)
        else:
            predictions = context.predict(*self.pairs(context, batch), dropout=True)
        context.log(nll=-predictions.log_probs.sum() / predictions.targets.lengths.sum())
        loss = likelihood_loss(predictions, smoothing=self.label_smoothing)
        return loss if own_loss is None else loss + own_loss


def _without_reserved(context: Context, batch: Batch) -> Batch:
    """The batch, with each source that is reserved for agents replaced by a random other one."""
    dataset = context.dataset

    def is_free(index: np.int64) -> bool:
        return not LeftToRight.reserves(dataset.source_ids[index])

    require(any(map(is_free, dataset.drawable)), f"{dataset.corpus.origin} has too few sources.")
    indices = list(filter(is_free, batch.indices))
    while missing := len(batch) - len(indices):
        indices += filter(is_free, context.rng.choice(dataset.drawable, missing))
    return context.batch(indices)
