"""Noticing that a model has trained on the sentences that it will be scored on."""

import hashlib
from collections.abc import Iterator

from mtgym.data import Corpus, Dataset, Task
from mtgym.errors import MtgymError
from mtgym.training.run_folder import RunFolder

_TOLERATED_SHARE = 0.05  # short sentences recur by chance in any corpus


def leaks(task: Task, init: str | None) -> Iterator[str]:
    """Warnings about a task's splits, and about a run folder that was trained on it."""
    if task.name == "tiny" or (train := _readable(task, "train")) is None:
        return
    seen = set(zip(train.sources, train.references, strict=True))
    for name in ("dev", "test"):
        if held_out := _readable(task, name):
            pairs = zip(held_out.sources, held_out.references, strict=True)
            count = sum(pair in seen for pair in pairs)
            if count > _TOLERATED_SHARE * len(held_out):
                yield (
                    f"{count:,} of the {len(held_out):,} pairs of {name} are also in train, so "
                    "scores there are too high."
                )
    if init and RunFolder(init).exists():
        run = RunFolder(init).description()
        is_same_task = (run["settings"]["task"], run["settings"]["pair"]) == (task.name, task.pair)
        if is_same_task and run.get("train_digest") not in (None, train_digest(task)):
            yield (
                "train has changed since the warm start was made. If the corpus was split anew, "
                "that model has seen sentences of dev and test."
            )


def trained_held_out(dataset: Dataset) -> Iterator[str]:
    """A warning if the split to train on is itself dev or test."""
    if dataset.task.name != "tiny":
        for name in ("dev", "test"):
            if _readable(dataset.task, name) is dataset.corpus:
                yield f"This run trains on {name}, so its scores there are no result."


def train_digest(task: Task) -> str | None:
    """Of the sources of `train`, whatever their order or their file's form."""
    train = _readable(task, "train")
    if train is None:
        return None
    return hashlib.sha256("\n".join(sorted(train.sources)).encode()).hexdigest()


def _readable(task: Task, split: str) -> Corpus | None:
    """A split that is missing or broken is reported by whatever needs it."""
    try:
        return task.split(split)
    except MtgymError:
        return None
