"""Recording what a run trains on, and asking what a model has seen. Data counts by content."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from mtgym.data import Corpus, Task, load_task
from mtgym.data.corpus import SAMPLE_SIZE
from mtgym.data.dataset import held_out_sources
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import MtgymError, require
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import find_checkpoint
from mtgym.models.history import History, TrainedOn, of_decoder
from mtgym.models.upgrade import added_by, read_history
from mtgym.training.runs.upgrade import sources_digest

NEARLY_ALL = 0.9  # a corpus stays the same corpus when a few lines are mended
_FEWEST_COMPARED = 8


def has_read_train(model: str | Path | Checkpoint, task: Task) -> bool:
    """Whether a model or an ancestor was trained on (nearly) all the references of `train`.

    Sentences are compared, not paths: a copy of the corpus is the same task, and another corpus
    in the same folder is not. A model of this task that does not say is refused.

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
    if train and share_seen(read, task, _drawn(task, train)) >= NEARLY_ALL:
        return True
    require(
        not any(each.split is None and each.task == task.name for each in history),
        "The warm start, or a checkpoint that it descends from, was saved without a record of what "
        'it was trained on. Give its run folder in place of the file, or use track = "polish".',
    )
    return False


def share_seen(
    history: Iterable[TrainedOn], task: Task, corpus: Corpus, *, beyond: float = 0.0
) -> float:
    """An estimate of the share of the corpus's pairs that are in the history's splits."""
    samples = [sample for each in history if (sample := _sample(each, task))]
    return share_sampled(samples, corpus.pair_hashes, beyond=beyond)


def share_sampled(
    samples: Sequence[Sequence[int]], hashes: Sequence[int], *, beyond: float = 0.0
) -> float:
    """An estimate of the share of these sorted hashes that are in the sets that were sampled.

    A sample holds every hash of its set up to its largest. So the hashes up to there are a random
    subset, of which the sample tells exactly which were seen.

    Args:
        beyond: Return 0 unless the estimate exceeds this share by two standard errors.
    """
    seen, shares = set().union(*samples), [0.0]
    for sample in samples:
        count = bisect_right(hashes, sample[-1]) if len(sample) == SAMPLE_SIZE else len(hashes)
        if count and count >= min(len(hashes), _FEWEST_COMPARED):
            share = len(seen.intersection(hashes[:count])) / count
            error = math.sqrt(beyond * (1 - beyond) * (1 / count - 1 / len(hashes)))
            shares.append(share if share > beyond + 2 * error else 0.0)
    return max(shares)


def extended(history: History, run: dict[str, Any], task: Task, corpus: Corpus) -> History:
    """A warm start's history, and after it that of a run with this description and corpus."""
    drawn = _drawn(task, corpus)
    own = (drawn if drawn.has_references else sources_alone(drawn)).sample
    added = [
        replace(each, sample=_sample(each, task) if each.features_only else own)
        for each in added_by(run)
    ]
    return tuple(dict.fromkeys([*of_decoder(history), *added]))


def sources_alone(corpus: Corpus) -> Corpus:
    """The form in which a history holds sources that came without references, as in a log."""
    return Corpus(corpus.sources, [("",)] * len(corpus), corpus.origin)


def readable(task: Task, split: str) -> Corpus | None:
    """The split, or None if it is missing or broken. Whatever needs it reports that."""
    try:
        return task.split(split)
    except MtgymError:
        return None


def _drawn(task: Task, corpus: Corpus) -> Corpus:
    """The corpus without the held-out pairs that a run on a task folder never draws."""
    if not Path(task.name).is_absolute():
        return corpus
    kept = ~held_out_sources(task, corpus)
    sources, references = compress(corpus.sources, kept), compress(corpus.references, kept)
    return corpus if kept.all() else Corpus(list(sources), list(references), corpus.origin)


def _sample(entry: TrainedOn, task: Task) -> tuple[int, ...] | None:
    """Return an entry's sample of hashes. For an older entry without one, look its split up."""
    if entry.sample or entry.split is None:
        return entry.sample
    if entry.task == DEFAULT_TASK:
        task = load_task(entry.task, entry.pair)
    is_this_task = (entry.task, entry.pair) == (task.name, task.pair) or (
        entry.train_digest is not None
        and entry.train_digest == sources_digest(readable(task, "train"))
    )
    corpus = readable(task, entry.split) if is_this_task else None
    return corpus.sample if corpus else None
