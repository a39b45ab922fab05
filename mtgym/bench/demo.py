"""The demo: a few methods on the bundled task, from one warm start, with one budget."""

import multiprocessing
import os
import queue
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mtgym.errors import MtgymWarning, require
from mtgym.metrics import Bleu
from mtgym.search import Translator
from mtgym.training import Evaluation, RunFolder, RunSettings, evaluate, train

WARM_START = "pretrained"
DEFAULT_EPISODES = 40_000


@dataclass(frozen=True)
class Entry:
    """One row of the demo. The method runs with its default settings."""

    label: str
    method: str
    role: str
    sees: str
    split: str = "train"


@dataclass(frozen=True)
class Result:
    entry: Entry
    before: Evaluation
    """The warm start on test, decoded as this method decodes."""
    after: Evaluation
    records: list[dict[str, Any]]


# The slowest come first, so that the cores finish together.
ENTRIES = (
    Entry("mle-train", "mle", "skyline", "all references"),
    Entry("mle-warmup", "mle", "control", "the warm start's data", split="warmup"),
    Entry("rloo", "rloo", "agent", "rewards"),
    Entry("scst", "scst", "agent", "rewards"),
    Entry("mrt", "mrt", "baseline", "rewards"),
    Entry("mert", "mert", "baseline", "dev and warmup references"),
    Entry("self-training", "self-training", "control", "nothing"),
)

_records: Any = None  # a worker's queue to the parent


def run_demo(
    out: Path, episodes: int, on_step: Callable[[str, dict[str, Any]], None]
) -> list[Result]:
    """Train every entry, a process for each core, and score its last checkpoint on test."""
    require(episodes > 0, f"episodes must be positive, got {episodes}.")
    for entry in ENTRIES:
        require(
            RunFolder(out / entry.label).is_empty(),
            f"{out} already holds a demo. Choose a new folder.",
        )
    out.mkdir(parents=True, exist_ok=True)
    spawn = multiprocessing.get_context("spawn")
    records = spawn.Queue()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(len(ENTRIES), cores or 1)
    with spawn.Pool(workers, _start_worker, (records,)) as pool:
        pending = pool.starmap_async(_run_entry, [(e, out, episodes) for e in ENTRIES], chunksize=1)
        while True:
            try:
                on_step(*records.get(timeout=0.2))
            except queue.Empty:
                if pending.ready():
                    return pending.get()


def changed_translations(result: Result, *, better: int, worse: int) -> list[int]:
    """Test sentences spread evenly over those that rose and those that fell in sentence BLEU."""
    bleu, references = Bleu(), result.after.references
    before, after = (
        bleu.sentence_score(bleu.statistics(each.hypotheses, references))
        for each in (result.before, result.after)
    )
    chosen = []
    for moved, count in ((after > before, better), (after < before, worse)):
        indices = moved.nonzero()[0].tolist()
        chosen += sorted(
            {indices[len(indices) * (2 * k + 1) // (2 * count)] for k in range(count) if indices}
        )
    return chosen


def _start_worker(records: Any) -> None:
    global _records
    _records = records
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    warnings.simplefilter("ignore", MtgymWarning)  # a collapse is in the records
    torch.set_num_threads(1)


def _run_entry(entry: Entry, out: Path, episodes: int) -> Result:
    settings = RunSettings(init=WARM_START, split=entry.split, episodes=episodes, evaluations=4)
    run = train(
        entry.method,
        out / entry.label,
        settings,
        on_step=lambda record: _records.put((entry.label, record)),
    )
    trained = Translator.load(run.last)
    before = evaluate(WARM_START, beam=trained.checkpoint.beam)
    return Result(entry, before, evaluate(trained), run.metrics())
