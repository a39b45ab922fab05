"""The structured hinge with a margin that grows with the error (Taskar et al., 2003)."""

from dataclasses import dataclass

import torch

from mtgym.models import Sequences
from mtgym.search import beam_search
from mtgym.training import Batch, Context
from mtgym_baselines.candidates import filled
from mtgym_baselines.rivals import RivalHinge, Rivals


@dataclass(kw_only=True)
class LossAugmented(RivalHinge):
    """Hinge loss: the reference must outscore a rival by more, the lower the rival's reward.

    It minimises (Taskar et al., 2003)

        max over y of  max(0, M · (1 − reward(y)) + S(y) − S(y*))

    S is the model's log-probability, `y*` is the reference, and y ranges over the finished
    translations of a beam search. By default a maximum-likelihood loss is added.
    """

    margin: float = 4.0
    """M: the log-probability, in nats, by which the reference must lead a translation whose reward
    is 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("margin")

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        found = beam_search(context.decoder, batch.sources, batch.caps, self.beam)
        context.log_length_ratio(batch, found.best())
        margins = self.margin * (1 - context.play(batch, filled(found)).totals)  # (B, K)
        slots = (found.scores + margins).argmax(dim=1)
        margin = margins.gather(1, slots[:, None])[:, 0]
        every = torch.ones_like(slots, dtype=torch.bool)
        return Rivals.pick(found, every, slots, references.lengths, margin)
