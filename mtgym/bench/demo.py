"""The demo: a few methods on the bundled task, from one warm start, with one budget."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mtgym.bench.changed_sentences import changed
from mtgym.bench.executors.local import Failure, LocalPool
from mtgym.errors import MtgymError, MtgymWarning, require
from mtgym.metrics import Bleu
from mtgym.search import Translator
from mtgym.training import Evaluation, RunFolder, RunSettings, evaluate, load_method, train

WARM_START = "pretrained"
DEFAULT_EPISODES = 60_000
_CONTROL_RATE = 1e-3  # best on dev; mle's default is for random weights, and would harm the control


@dataclass(frozen=True)
class Entry:
    """One row of the demo. The method runs with its default settings, but for any `lr`."""

    label: str
    method: str
    role: str
    sees: str
    split: str = "train"
    lr: float | None = None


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
    Entry(
        "mle-warmup", "mle", "control", "the warm start's data", split="warmup", lr=_CONTROL_RATE
    ),
    Entry("rloo", "rloo", "agent", "rewards"),
    Entry("scst", "scst", "agent", "rewards"),
    Entry("mrt", "mrt", "baseline", "rewards"),
    Entry("mert", "mert", "baseline", "dev and warmup references"),
    Entry("self-training", "self-training", "control", "nothing"),
)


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
    results = {}
    with LocalPool() as pool:
        for entry, result in pool.map(
            partial(_run_entry, out, episodes),
            ENTRIES,
            lambda entry, record: on_step(entry.label, record),
        ):
            if isinstance(result, Failure):
                raise MtgymError(f"{entry.label} failed: {result.message}")
            results[entry] = result
    return [results[entry] for entry in ENTRIES]


def changed_translations(result: Result, *, better: int, worse: int) -> list[int]:
    """Test sentences spread evenly over those that rose and those that fell in sentence BLEU."""
    bleu, references = Bleu(), result.after.references
    before, after = (
        bleu.sentence_score(bleu.statistics(each.hypotheses, references))
        for each in (result.before, result.after)
    )
    rose, fell = changed(before, after, better=better, worse=worse)
    return rose + fell


def _run_entry(
    out: Path, episodes: int, entry: Entry, report: Callable[[dict[str, Any]], None]
) -> Result:
    warnings.simplefilter("ignore", MtgymWarning)  # a collapse is in the records
    settings = RunSettings(init=WARM_START, split=entry.split, episodes=episodes, evaluations=4)
    method = load_method(entry.method)(**({"lr": entry.lr} if entry.lr else {}))
    run = train(method, out / entry.label, settings, on_step=report)
    trained = Translator.load(run.last)
    before = evaluate(WARM_START, beam=trained.checkpoint.beam)
    return Result(entry, before, evaluate(trained), run.metrics())
