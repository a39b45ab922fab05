"""Noticing that a model has trained on the sentences that it will be scored on."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mtgym.data import Dataset, Task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import MtgymError
from mtgym.models.checkpoint_files import SHIPPED, find_checkpoint
from mtgym.models.history import History, of_decoder, read_history
from mtgym.training.provenance import readable, share_seen, sources_digest
from mtgym.training.run_folder import RunFolder

_TOLERATED_SHARE = 0.05  # short sentences recur by chance in any corpus
_TOLERATED_ESTIMATE = 0.25  # it may rest on as few as 8 pairs


def leaks(task: Task, init: str | None) -> Iterator[str]:
    """Warnings about a task's splits, and about the run or checkpoint that is started from."""
    if task.name == "tiny":
        return
    yield from core_leak(read_history(SHIPPED[init]) if init in SHIPPED else _history(init), task)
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
    if (recorded := _recorded_digest(task, init)) and recorded != sources_digest(task):
        yield (
            "train has changed since this model first trained on it. If the corpus was split "
            "anew, the model has seen sentences of dev and test."
        )
        return
    own = [corpus for name in ("train", "warmup") if (corpus := readable(task, name))]
    elsewhere = [  # than in this task's own train, which was counted above
        each
        for each in _history(init)
        if each.sample and all(each.sample != corpus.sample for corpus in own)
    ]
    for name in held_out:
        corpus = readable(task, name)
        if corpus and (share := share_seen(elsewhere, task, corpus)) > _TOLERATED_ESTIMATE:
            yield (
                f"The warm start was trained on about {share:.0%} of the pairs of {name}, "
                "so scores there are too high."
            )


def core_leak(history: History, task: Task) -> Iterator[str]:
    """A warning if a model of `tatoeba` meets `tatoeba-core`, whose test is cut from its train."""
    read = (each.task == DEFAULT_TASK and each.split in ("train", "warmup") for each in history)
    if task.name == "tatoeba-core" and any(read):
        yield (
            "The model was trained on tatoeba, whose train holds the test set of tatoeba-core, "
            "so scores there are too high. Start from pretrained-tatoeba-core."
        )


def logged_held_out(dataset: Dataset) -> Iterator[str]:
    """Warnings if the log that a run trains on rates translations of dev or test."""
    task = dataset.task
    tests = [name for name in task.main_split_names if name.startswith("test")]
    for name in ("dev", *tests) if task.name != "tiny" else ():
        if corpus := readable(task, name):
            seen = len(set(corpus.sources).intersection(dataset.corpus.sources))
            if seen > _TOLERATED_SHARE * len(corpus):
                yield (
                    f"{seen:,} of the {len(corpus):,} sources of {name} are also in "
                    f"{dataset.corpus.origin}, so scores there are too high."
                )


def trained_held_out(dataset: Dataset) -> Iterator[str]:
    """A warning if the split to train on is itself dev or test."""
    if dataset.task.name != "tiny":
        for name in ("dev", "test"):
            if readable(dataset.task, name) is dataset.corpus:
                yield f"This run trains on {name}, so its scores there are no result."


def train_digest(task: Task, init: str | None) -> str | None:
    """Of `train` as it was when a model that starts from `init` first trained on it."""
    return _recorded_digest(task, init) or sources_digest(task)


def _history(init: str | None) -> History:
    """The shipped warm starts are left out, since their task is known to be clean."""
    try:
        is_users = init not in (None, "none", *SHIPPED)
        return of_decoder(read_history(find_checkpoint(str(init)))) if is_users else ()
    except MtgymError:  # hf:NAME
        return ()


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
    if corpus := readable(task, split):
        for source, references in zip(corpus.sources, corpus.references, strict=True):
            yield [(source, reference) for reference in references]
