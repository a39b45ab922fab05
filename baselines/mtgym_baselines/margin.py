"""The structured hinge with a fixed margin."""

from dataclasses import dataclass

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.rivals import RivalHinge, Rivals, first_true, right_and_wrong


@dataclass(kw_only=True)
class Margin(RivalHinge):
    """Minimises max(0, M + S(y) − S(reference)) for the best-scoring wrong y."""

    margin: float = 2.0
    """M, in nats. At 0 this is the perceptron."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("margin")
        if self.beam < 2:
            raise MtgymError("beam must be at least 2, to hold a wrong entry beside the reference.")

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        found = self.search(context, batch)
        _, wrong = right_and_wrong(found, references)
        slots = first_true(wrong)
        return Rivals.pick(found, wrong.any(dim=1), slots, references.lengths, self.margin)
