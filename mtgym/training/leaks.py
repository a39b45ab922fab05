"""Noticing that a model has trained on the sentences that it will be scored on."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mtgym.data import Corpus, Dataset, Task
from mtgym.errors import MtgymError
from mtgym.models.checkpoint import SHIPPED
from mtgym.training.run_folder import RunFolder

_TOLERATED_SHARE = 0.05  # short sentences recur by chance in any corpus


def leaks(task: Task, init: str | None) -> Iterator[str]:
    """Warnings about a task's splits, and about the run or checkpoint that is started from."""
    if task.name == "tiny":
        return
    tests = [name for name in task.main_split_names if name.startswith("test")]
    held_out = {name: list(_pairs(task, name)) for name in ("dev", *tests)}
    wanted = {pair for sources in held_out.values() for pairs in sources for pair in pairs}
    for trained in (name for name in ("train", "warmup") if name in task.split_names):
        # Only the small splits are held in a set. The large one streams past it.
        seen = wanted.intersection(chain.from_iterable(_pairs(task, trained)))
        for name, sources in held_out.items():
            found = [not seen.isdisjoint(pairs) for pairs in sources]
            if sum(found) > _TOLERATED_SHARE * len(found):
                yield (
                    f"{sum(found):,} of the {len(found):,} pairs of {name} are also in {trained}, "
                    "so scores there are too high."
                )
    if (recorded := _recorded_digest(task, init)) and recorded != _digest(task):
        yield (
            "train has changed since this model first trained on it. If the corpus was split "
            "anew, the model has seen sentences of dev and test."
        )


def trained_held_out(dataset: Dataset) -> Iterator[str]:
    """A warning if the split to train on is itself dev or test."""
    if dataset.task.name != "tiny":
        for name in ("dev", "test"):
            if _readable(dataset.task, name) is dataset.corpus:
                yield f"This run trains on {name}, so its scores there are no result."


def train_digest(task: Task, init: str | None) -> str | None:
    """Of `train` as it was when a model that starts from `init` first trained on it."""
    return _recorded_digest(task, init) or _digest(task)


def _digest(task: Task) -> str | None:
    """Of the sources, whatever their order or their file's form."""
    train = _readable(task, "train")
    if train is None:
        return None
    return hashlib.sha256("\n".join(sorted(train.sources)).encode()).hexdigest()


def _recorded_digest(task: Task, init: str | None) -> str | None:
    if init in (None, "", "none", *SHIPPED):
        return None
    path = Path(str(init)).expanduser()
    folder = RunFolder(path.parent if path.is_file() else path)
    try:
        run = folder.description()
    except MtgymError:  # a checkpoint stands on its own
        return None
    trained_on = run["settings"].get("task"), run["settings"].get("pair")
    return run.get("train_digest") if trained_on == (task.name, task.pair) else None


def _pairs(task: Task, split: str) -> Iterator[list[tuple[str, str]]]:
    """For each source, the source with each of its references."""
    if corpus := _readable(task, split):
        for source, references in zip(corpus.sources, corpus.references, strict=True):
            yield [(source, reference) for reference in references]


def _readable(task: Task, split: str) -> Corpus | None:
    """A split that is missing or broken is reported by whatever needs it."""
    try:
        return task.split(split)
    except MtgymError:
        return None
