"""`mtgym report`."""

import gc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.leaderboard import leaderboards
from mtgym.bench.report.leaderboard_views import ranking_table, verdict
from mtgym.bench.report.tables import (
    WANTED_DIFFERENCE,
    Table,
    pairs_table,
    scores_table,
    sensitivity,
)
from mtgym.bench.report.writer import PAGE, require_ours, write_report
from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results, save_anew, without_sentences
from mtgym.cli import parse, print_table
from mtgym.data import printable
from mtgym.errors import require, warn


@dataclass(frozen=True)
class Options:
    """Write a benchmark's page, tables and plots into its subfolder `report`."""

    folders: Positional[tuple[Path, ...]]
    """What `mtgym bench` was given as --out, or its results.json.xz. Several are merged."""
    out: Path | None = None
    """A new folder for the results and their report. Merging needs one."""
    sentences: bool = False
    """Keep test sentences in --out: those that training changed, and failed runs' messages."""
    task: tuple[str, ...] = ()
    """Show only the task with this label. May be repeated."""
    only: tuple[str, ...] = ()
    """Show only the method with this label, beside the controls. May be repeated. p-values stay
    corrected across all methods."""
    difference: float = WANTED_DIFFERENCE
    """The report says how many seeds it would take to find this gain in BLEU."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "report", arguments)
    given, wanted = [each.expanduser() for each in options.folders], options.difference
    require(bool(given), "Name a benchmark's folder, as in `mtgym report runs/quick`.")
    require(len(given) == 1 or bool(options.out), "Name a folder for the merged results: --out.")
    require(0 < wanted < math.inf, f"difference must be positive, got {wanted}.")
    require(bool(options.out) or not options.sentences, "--sentences needs a folder: --out.")
    results, folder = load_results(*given), given[0].parent if given[0].is_file() else given[0]
    gc.freeze()  # or each collection would walk through all of the results again
    latest = folder / "runs/benchmark.toml"
    if len(given) == 1 and latest.is_file() and latest.read_bytes() != results.config.encode():
        warn("These results are of an earlier configuration: the latest one has not finished.")
    if options.out:
        folder = options.out.expanduser()
        results = results if options.sentences else without_sentences(results)
    require_ours(folder / "report")
    shown = results.of_tasks(options.task, options.only)
    if options.out:
        save_anew(results, folder)
    report(shown, folder, wanted, only=options.only)


def report(
    results: Results,
    folder: Path,
    wanted: float = WANTED_DIFFERENCE,
    entrants: Sequence[str] = (),
    only: Sequence[str] = (),
) -> None:
    sections = analyse(results, only)
    for section in sections:
        _print(scores_table(section))
        print(sensitivity(section, wanted), end="\n\n")
        _print(pairs_table(section))
    boards = leaderboards(sections)
    rankings = list(map(ranking_table, boards))
    for table in rankings:
        _print(table)
    for note in dict.fromkeys(table.note for table in rankings):
        print(printable(note), end="\n\n")
    for caution in cautions(results):
        print(printable(caution))
    for text in filter(None, (verdict(board, label) for label in entrants for board in boards)):
        print(printable(text), end="\n\n")
    write_report(results, sections, folder / "report", wanted)
    print(printable(f"Report: {folder / 'report' / PAGE}"))


def _print(table: Table) -> None:
    if table.groups:
        rows = []
        for heading, group in table.groups.items():
            rows += [[heading], *([f"  {label}", *cells] for label, *cells in group)]
        print_table(table.headings, rows, table.title)
