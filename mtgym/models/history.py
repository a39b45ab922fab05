"""What a model and its ancestors were trained on. Every checkpoint carries this."""

from dataclasses import dataclass, field, replace
from typing import Any

from mtgym.errors import unless_damaged


@dataclass(frozen=True)
class TrainedOn:
    """One split that a model has been trained on."""

    task: str
    """The task's name, or the path of its folder."""
    pair: str | None
    """The translation direction, if it is known."""
    split: str | None
    """The split's name, or None if the checkpoint does not record it."""
    references: bool = False
    """Whether the method read the references, and did not only earn rewards."""
    features_only: bool = False
    """Whether it shaped the tuned features alone, and not the decoder."""
    sample: tuple[int, ...] | None = field(default=None, repr=False)
    """The split's `Corpus.sample`. None where only its name is known."""
    train_digest: str | None = None
    """Without a sample: the run's hash of the sources of `train`, if it has one."""


History = tuple[TrainedOn, ...]
"""The oldest first."""


def history_from_plain(entries: list[dict[str, Any]]) -> History:
    """The inverse of `asdict` on each entry, also by way of JSON. Unknown keys are ignored."""
    known = TrainedOn.__dataclass_fields__
    with unless_damaged("The model's history"):
        history = [TrainedOn(**{k: v for k, v in each.items() if k in known}) for each in entries]
        return tuple(replace(e, sample=tuple(e.sample) if e.sample else None) for e in history)


def of_decoder(history: History) -> History:
    """What remains when the tuned features are dropped."""
    return tuple(each for each in history if not each.features_only)
