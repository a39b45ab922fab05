"""`mtgym demo`."""

import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mtgym.bench.demo import DEFAULT_EPISODES, Result, changed_translations, run_demo
from mtgym.bench.demo_plot import plot_learning_curves
from mtgym.cli import parse, print_table
from mtgym.cli.display import TrainingProgress
from mtgym.data import printable

_ROLES = ("control", "agent", "baseline", "skyline")
_SHOWCASE = "rloo"


@dataclass(frozen=True)
class Options:
    """Train agents, classical baselines and controls on the bundled task, and compare them."""

    out: Path | None = None
    """The folder for the runs and the plot. By default a new one under runs/."""
    episodes: int = DEFAULT_EPISODES
    """Each method's budget."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "demo", arguments)
    out = options.out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")
    print(
        "Spanish to English, from a model that has seen a tenth of the training sentences.\n"
        f"Each method gets {options.episodes:,} episodes. This takes a few minutes.",
        file=sys.stderr,
    )
    with TrainingProgress() as progress:
        results = run_demo(out, options.episodes, progress.show)
    results.sort(key=lambda result: _ROLES.index(result.entry.role))
    _print_scores(results)
    _print_translations(next(each for each in results if each.entry.label == _SHOWCASE))
    plot_learning_curves(results, out / "learning-curves.png")
    print(printable(f"Learning curves: {out / 'learning-curves.png'}"))


def _print_scores(results: list[Result]) -> None:
    start = results[0].before.scores.bleu
    rows = [["warm start", "", "", f"{start:.1f}", ""]]
    for result in results:
        entry, before, after = result.entry, result.before.scores.bleu, result.after.scores.bleu
        note = "" if before == start else f" over the untuned beam's {before:.1f}"
        rows.append(
            [entry.label, entry.role, entry.sees, f"{after:.1f}", f"{after - before:+.1f}{note}"]
        )
    print_table(
        ["method", "role", "sees", "test BLEU", "gain"],
        rows,
        "Last checkpoints, one seed: differences under a point are noise",
    )


def _print_translations(result: Result) -> None:
    before, after = result.before, result.after
    print_table(
        ["source", "before", "after", "reference"],
        [
            [after.sources[i], before.hypotheses[i], after.hypotheses[i], after.references[i][0]]
            for i in changed_translations(result, better=4, worse=1)
        ],
        f"Test sentences that {result.entry.label} changed: four that rose in BLEU, one that fell",
    )
