"""What a model and its ancestors were trained on. Every checkpoint carries this."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mtgym.errors import MtgymError
from mtgym.models.checkpoint_files import FORMAT_VERSION, find_checkpoint
from mtgym.models.storage import load_tree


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


def read_history(path: Path, descendants: tuple[Path, ...] = ()) -> History:
    """From the checkpoint or, for a file saved without one, as far as its run tells."""
    saved = load_tree(path, FORMAT_VERSION, only=("task", "pair", "history"))
    if "history" in saved:
        return history_from_plain(saved["history"])
    from mtgym.models.upgrade import history_from_run  # it builds on this module

    return history_from_run(saved, path, descendants)


def history_from_plain(entries: list[dict[str, Any]]) -> History:
    """The inverse of `asdict` on each entry, also by way of JSON. Unknown keys are ignored."""
    known = TrainedOn.__dataclass_fields__
    try:
        history = [TrainedOn(**{k: v for k, v in each.items() if k in known}) for each in entries]
        return tuple(replace(e, sample=tuple(e.sample) if e.sample else None) for e in history)
    except (TypeError, AttributeError) as error:
        raise MtgymError(f"The model's history is damaged ({error!r}).") from error


def added_by(run: dict[str, Any], descendants: tuple[Path, ...] = ()) -> History:
    """What a run adds to the history of its warm start, by the names in its `run.json`."""
    settings, own = run["settings"], run["method_settings"]
    entry = TrainedOn(
        settings["task"],
        settings["pair"],
        "log" if settings.get("log") else settings["split"],
        references=bool(run.get("reads_references")),
        train_digest=run.get("train_digest"),
    )
    if run.get("family") != "log-linear":
        return (entry,)
    read = [
        each
        for decoder in own.get("decoder", ())
        for each in of_decoder(history_of(decoder, descendants))
    ]
    read += [replace(entry, split=split) for split in (own.get("feature_split", "dev"), "dev")]
    return tuple(replace(each, features_only=True) for each in read)


def of_decoder(history: History) -> History:
    """What remains when the tuned features are dropped."""
    return tuple(each for each in history if not each.features_only)


def history_of(run: str, descendants: tuple[Path, ...]) -> History:
    """The history of a model that a run names, or nothing if it cannot be read."""
    try:
        return () if run == "none" else read_history(find_checkpoint(run), descendants)
    except MtgymError:  # hf:NAME, or a run that is gone
        return ()
