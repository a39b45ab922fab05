"""`mtgym demo`: a small benchmark on the bundled task, and simultaneous translation."""

import math
import shutil
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import gymnasium

from mtgym.bench.plan.config import parse_config
from mtgym.bench.plan.tasks import Plan, plan_config
from mtgym.bench.report.analysis import Section, analyse
from mtgym.bench.report.writer import PAGE, write_report
from mtgym.bench.run.folder import RUNS
from mtgym.cli import parse, print_table
from mtgym.cli.bench import run_with_progress
from mtgym.data import printable
from mtgym.envs import evaluate_policy
from mtgym.errors import require
from mtgym.metrics.corpus import Evaluation
from mtgym.problems import read_all, wait_k
from mtgym.problems.outcomes import SIMULTANEOUS
from mtgym.training import RunFolder, RunSettings, evaluate, train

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
_SIMULTANEOUS_RUN = "simultaneous"
_UNFOLDED = "Ella vive en una casa grande."  # from the test split


@dataclass(frozen=True)
class Options:
    """Compare agents, classical baselines and controls, then learn simultaneous translation."""

    out: Path | None = None
    """The folder for the runs and the report. By default a new one under runs/."""
    episodes: int = 40_000
    """Each method's budget. Simultaneous translation gets 30% of it."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "demo", arguments)
    require(options.episodes > 0, f"episodes must be positive, got {options.episodes}.")
    out = (options.out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")).expanduser()
    for name in (*_METHODS, _SIMULTANEOUS_RUN):
        require(
            RunFolder(out / name).is_empty(), f"{out} already holds a demo. Choose a new folder."
        )
    _compare_methods(out, options.episodes)
    _translate_simultaneously(out / _SIMULTANEOUS_RUN, math.ceil(options.episodes * 3 / 10))
    print(printable(f"Report: {out / 'report' / PAGE}"))


def _compare_methods(out: Path, episodes: int) -> None:
    print(
        "1. Spanish to English, from a model that has seen a tenth of the training sentences.\n"
        f"Each method gets {episodes:,} episodes. This takes a few minutes.",
        file=sys.stderr,
    )
    text = _CONFIG.format(episodes=episodes)
    folder = out.resolve() / "benchmark"
    plan = plan_config(parse_config(text), text, Path("demo"), folder / RUNS, (), ())
    results = run_with_progress(plan, folder)
    require(not results.failures, f"{len(results.failures)} of the runs failed.")
    (section,) = analyse(results)
    _print_scores(section)
    _print_translations(section)
    write_report(results, [section], out / "report")
    _name_runs(plan, out)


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
        note = f" over a beam's {before:.1f}"
        gain = f"{own - before:+.1f}{note * bool(row.tuned_decoding)}"
        rows.append([row.label, row.role, entry.sees, f"{own:.1f}", gain])
    print_table(
        ["method", "role", "sees", "test BLEU", "gain"],
        rows,
        "Last checkpoints, one seed: differences under a point are noise",
    )
    print("  That beam search uses the warm start, with the length penalty that is best on dev.\n")


def _print_translations(section: Section) -> None:
    (row,) = (each for each in section.task.rows if each.label == _SHOWCASE)
    parts = ("source", "before", "after", "reference")
    rows = [
        [example.change if part == "source" else "", part, getattr(example, part)]
        for example in row.examples
        for part in parts
    ]
    print_table(["BLEU got", "", "text"], rows, f"Test sentences that {_SHOWCASE} changed")


def _translate_simultaneously(out: Path, episodes: int) -> None:
    print(
        "2. The source now arrives word by word, and a frozen model translates it. From "
        f"{episodes:,} episodes,\n{_SHOWCASE} learns when to read and when to write. "
        "It is paid BLEU, less a price for its lag.",
        file=sys.stderr,
    )
    train(_SHOWCASE, out, RunSettings(env=SIMULTANEOUS, episodes=episodes, evaluations=1))
    test = gymnasium.make_vec(SIMULTANEOUS, 256, split="test", autoreset_mode="Disabled")
    results = {f"wait-{k}": evaluate_policy(wait_k(k), test) for k in (1, 2, 3)}
    results["read all first"] = evaluate_policy(read_all, test)
    results[_SHOWCASE] = evaluate(out / "last.safetensors")
    print_table(
        ["policy", "test BLEU", "lag in words (DAL)"],
        [
            [name, f"{result.scores.bleu:.1f}", f"{result.statistics['dal']:.2f}"]
            for name, result in results.items()
        ],
        "More BLEU and less lag are better",
    )
    print("  Wait-k reads k words, and then writes one word for each that it reads.\n")
    _print_unfolding({name: results[name] for name in ("wait-1", "wait-2", _SHOWCASE)})


def _print_unfolding(results: dict[str, Evaluation]) -> None:
    """Print a row for each source word, with what each policy wrote before it read the next."""
    rows = [
        [word, *(_written_after(read, result) for result in results.values())]
        for read, word in enumerate(_UNFOLDED.split(), start=1)
    ]
    print_table(
        ["word read", *(f"{name} writes" for name in results)],
        rows,
        "A sentence picked to show why waiting matters",
    )


def _written_after(read: int, result: Evaluation) -> str:
    """Return the words of `_UNFOLDED`'s translation that were written with this many read."""
    index = result.sources.index(_UNFOLDED)
    words, delays = result.hypotheses[index].split(), result.infos[index]["delays"]
    return " ".join(word for word, delay in zip(words, delays, strict=True) if delay == read)
