"""`mtgym demo`: a small benchmark on the bundled task."""

import shutil
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mtgym.bench.plan.config import parse_config
from mtgym.bench.plan.tasks import Plan, plan_config
from mtgym.bench.report.analysis import Section, analyse
from mtgym.bench.report.writer import PAGE, write_report
from mtgym.bench.run.folder import RUNS
from mtgym.cli import parse, print_table
from mtgym.cli.bench import run_with_progress
from mtgym.data import printable
from mtgym.errors import require
from mtgym.training import RunFolder

_METHODS = ("rloo", "scst", "mrt", "mert")
_CONFIG = """\
title = "The demo"
episodes = {episodes}
seeds = [0]
evaluations = 4
examples = 2
controls.mle.settings.lr = 1e-3  # the better of its two rates on dev
""" + "".join(f'\n[[methods]]\nmethod = "{name}"\n' for name in _METHODS)
_SHOWCASE = "rloo"


@dataclass(frozen=True)
class Options:
    """Train agents, classical baselines and controls on the bundled task, and compare them."""

    out: Path | None = None
    """The folder for the runs and the report. By default a new one under runs/."""
    episodes: int = 60_000
    """Each method's budget."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "demo", arguments)
    require(options.episodes > 0, f"episodes must be positive, got {options.episodes}.")
    out = (options.out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")).expanduser()
    for name in _METHODS:
        require(
            RunFolder(out / name).is_empty(), f"{out} already holds a demo. Choose a new folder."
        )
    print(
        "Spanish to English, from a model that has seen a tenth of the training sentences.\n"
        f"Each method gets {options.episodes:,} episodes. This takes a few minutes.",
        file=sys.stderr,
    )
    text = _CONFIG.format(episodes=options.episodes)
    folder = out.resolve() / "benchmark"
    plan = plan_config(parse_config(text), text, Path("demo"), folder / RUNS, (), ())
    results = run_with_progress(plan, folder)
    require(not results.failures, f"{len(results.failures)} of the runs failed.")
    (section,) = analyse(results)
    _print_scores(section)
    _print_translations(section)
    write_report(results, [section], out / "report")
    _name_runs(plan, out)
    print(printable(f"Report: {out / 'report' / PAGE}"))


def _name_runs(plan: Plan, out: Path) -> None:
    """Copy each method's run to a short name, for `mtgym translate` and `mtgym inspect`."""
    (task,) = plan.tasks
    for row in task.rows:
        if row.label in _METHODS:
            folder = task.started(row.candidates[0].job).folder
            shutil.copytree(folder, out / row.label, dirs_exist_ok=True)


def _print_scores(section: Section) -> None:
    scores = {entry.label: entry.score("last", "bleu").mean for entry in section.entries}
    start, *others = section.entries
    rows = [[start.label, "", "", f"{scores[start.label]:.1f}", ""]]
    for entry in others:
        row, own = entry.row, scores[entry.label]
        if row.role == "start":
            continue
        before = scores[entry.against["last"] if row.tuned_decoding else start.label]
        note = f" over the untuned beam's {before:.1f}, at its best length penalty"
        gain = f"{own - before:+.1f}{note * bool(row.tuned_decoding)}"
        rows.append([row.label, row.role, entry.sees, f"{own:.1f}", gain])
    print_table(
        ["method", "role", "sees", "test BLEU", "gain"],
        rows,
        "Last checkpoints, one seed: differences under a point are noise",
    )


def _print_translations(section: Section) -> None:
    (row,) = (each for each in section.task.rows if each.label == _SHOWCASE)
    print_table(
        ["BLEU got", "source", "before", "after", "reference"],
        [[e.change, e.source, e.before, e.after, e.reference] for e in row.examples],
        f"Test sentences that {_SHOWCASE} changed",
    )
