"""The structured hinge with a fixed margin."""

from dataclasses import dataclass

from mtgym import require
from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.rivals import RivalHinge, Rivals, first_true, right_and_wrong


@dataclass(kw_only=True)
class Margin(RivalHinge):
    """Hinge loss: the reference must outscore the beam's best wrong translation by a margin.

    With S the model's log-probability and y that translation, it minimises

        max(0, M + S(y) − S(reference))

    By default a maximum-likelihood loss is added.
    """

    margin: float = 2.0
    """M: the log-probability, in nats, by which the reference must lead. 0 gives the perceptron."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("margin")
        require(self.beam >= 2, "beam must be at least 2, to hold a wrong entry too.")

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        found = self.search(context, batch)
        _, wrong = right_and_wrong(found, references)
        slots = first_true(wrong)
        return Rivals.pick(found, wrong.any(dim=1), slots, references.lengths, self.margin)
