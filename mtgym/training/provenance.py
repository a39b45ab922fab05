"""Recording what a run trains on, and asking what a model has seen. Data counts by content."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtgym.data import Corpus, Task, load_task
from mtgym.data.corpus import SAMPLE_SIZE
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import MtgymError, warn
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import find_checkpoint
from mtgym.models.history import History, TrainedOn, added_by, of_decoder, read_history

_NEARLY_ALL = 0.9  # a corpus stays the same corpus when a few lines are mended
_FEWEST_COMPARED = 8


def has_read_train(model: str | Path | Checkpoint, task: Task) -> bool:
    """Whether a model or an ancestor was trained on (nearly) all the references of `train`.

    Sentences are compared, not paths: a copy of the corpus is the same task, and another corpus
    in the same folder is not. A model that does not say gets a warning, and False.

    Args:
        model: A checkpoint, its file, a run folder or a shipped warm start's name.
    """
    history = (
        model.history if isinstance(model, Checkpoint) else read_history(find_checkpoint(model))
    )
    if task.name == "tiny":  # its dev is its train, which tuning on dev does not count as
        history = tuple(each for each in history if each.split != "dev")
    read = [each for each in history if each.references]
    train = readable(task, "train")
    if train and share_seen(read, task, train) >= _NEARLY_ALL:
        return True
    if any(each.split is None and each.task == task.name for each in history):
        warn(
            "The warm start, or a checkpoint that it descends from, was saved without a record of "
            "what it was trained on. Make sure that it has not read the references of train."
        )
    return False


def share_seen(history: Iterable[TrainedOn], task: Task, corpus: Corpus) -> float:
    """An estimate of the share of the corpus's pairs that are in the history's splits.

    A sample holds every hash of its split up to its largest. So the corpus's hashes up to there
    are a random subset of its pairs, of which the sample tells exactly which were seen.
    """
    samples = [sample for each in history if (sample := _sample(each, task))]
    reaches = [sample[-1] if len(sample) == SAMPLE_SIZE else float("inf") for sample in samples]
    seen, hashes = set().union(*samples), corpus.pair_hashes
    subsets = (hashes[: bisect_right(hashes, reach)] for reach in reaches)
    return max(
        (
            len(seen.intersection(subset)) / len(subset)
            for subset in subsets
            if len(subset) >= min(len(hashes), _FEWEST_COMPARED)
        ),
        default=0.0,
    )


def extended(history: History, run: dict[str, Any], task: Task) -> History:
    """A warm start's history, and after it that of the run with this description."""
    added = [replace(each, sample=_sample(each, task)) for each in added_by(run)]
    return tuple(dict.fromkeys([*of_decoder(history), *added]))


def sources_digest(task: Task) -> str | None:
    """Of the sources of `train`, whatever their order or their file's form."""
    train = readable(task, "train")
    return hashlib.sha256("\n".join(sorted(train.sources)).encode()).hexdigest() if train else None


def readable(task: Task, split: str) -> Corpus | None:
    """A split that is missing or broken is reported by whatever needs it."""
    try:
        return task.split(split)
    except MtgymError:
        return None


def _sample(entry: TrainedOn, task: Task) -> tuple[int, ...] | None:
    """An entry that has only names is looked up in the task, if it is of that task."""
    if entry.sample or entry.split is None:
        return entry.sample
    if entry.task == DEFAULT_TASK:
        task = load_task(entry.task, entry.pair)
    is_this_task = (entry.task, entry.pair) == (task.name, task.pair) or (
        entry.train_digest is not None and entry.train_digest == sources_digest(task)
    )
    corpus = readable(task, entry.split) if is_this_task else None
    return corpus.sample if corpus else None
