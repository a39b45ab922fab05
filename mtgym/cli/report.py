"""`mtgym report`."""

import gc
import math
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.bench.report import profile, tables
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.tables import WANTED_DIFFERENCE, Table
from mtgym.bench.report.writer import PAGE, require_ours, write_report
from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results, save_anew, without_sentences
from mtgym.cli import parse, print_table
from mtgym.data import printable
from mtgym.errors import require, warn

_COLUMNS = 100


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
    metric: str | None = None
    """Rank by this metric, such as chrf++ or FILE.py:NAME. A new one scores the translations that
    the results keep."""
    dev: bool = False
    """Only print how well each task separates the methods on dev, as for a pilot."""
    difference: float = WANTED_DIFFERENCE
    """The report says how many seeds it would take to find this gain in BLEU."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "report", arguments)
    given, wanted = [each.expanduser() for each in options.folders], options.difference
    require(bool(given), "Name a benchmark's folder, as in `mtgym report runs/quick`.")
    require(
        len(given) == 1 or bool(options.out) or options.dev,
        "Name a folder for the merged results: --out.",
    )
    require(0 < wanted < math.inf, f"difference must be positive, got {wanted}.")
    require(bool(options.out) or not options.sentences, "--sentences needs a folder: --out.")
    results, folder = load_results(*given), given[0].parent if given[0].is_file() else given[0]
    shown = results.of_tasks(options.task, options.only)
    if options.dev:
        require(not (options.out or options.metric or options.only), "--dev takes only --task.")
        tracks = [profile.on_dev(each) for each in profile.first_sections(analyse(shown))]
        _print(profile.admission_table(tracks, "dev"))
        return
    latest = folder / "runs/benchmark.toml"
    if len(given) == 1 and latest.is_file() and latest.read_bytes() != results.config.encode():
        warn("These results are of an earlier configuration: the latest one has not finished.")
    if options.out:
        folder = options.out.expanduser()
        if not options.sentences:
            results, shown = without_sentences(results), without_sentences(shown)
    require_ours(folder / "report")
    if options.metric:
        from mtgym.bench.report.rescoring import ranked_by  # it loads torch

        shown = ranked_by(shown, options.metric)
    if options.out:
        save_anew(results, folder, hurried=False)
    report(shown, folder, wanted, only=options.only)


def report(
    results: Results,
    folder: Path,
    wanted: float = WANTED_DIFFERENCE,
    entrants: Sequence[str] = (),
    only: Sequence[str] = (),
) -> None:
    """Print the main tables, and write the whole report."""
    gc.freeze()  # or each collection would walk through all of the results again
    sections = analyse(results, only)
    _say(tables.summary(results))
    for section in sections:
        _say(section.task.question)
        _print(tables.ranking_table(section))
        _say(tables.sensitivity(section, wanted))
        if not results.suite:  # its many rows are for the page
            _print(tables.scores_table(section))
            _print(tables.pairs_table(section))
    _say(tables.LEGEND)
    for table in profile.profile_tables(profile.first_sections(sections)):
        _print(table)
    for caution in cautions(results):
        print(printable(caution))
    for label in entrants:
        for section in sections:
            _say(profile.verdict(section, label))
    write_report(results, sections, folder / "report", wanted, entrants)
    print(printable(f"Report: {folder / 'report' / PAGE}"))


def _say(text: str) -> None:
    if text:
        print(textwrap.fill(printable(text), _COLUMNS, break_on_hyphens=False), end="\n\n")


def _print(table: Table) -> None:
    """Print a table in parts that fit the width, each with the text columns and some figures."""
    rows = [row for group in table.groups.values() for row in group]
    widths = [max(map(len, column)) + 3 for column in zip(table.headings, *rows, strict=True)]
    texts, parts = list(range(table.text_columns)), [list[int]()]
    room = min(shutil.get_terminal_size((_COLUMNS, 0)).columns, _COLUMNS)
    for column in range(table.text_columns, len(widths)):
        if parts[-1] and sum(widths[each] for each in (*texts, *parts[-1], column)) >= room - 3:
            parts.append([])
        parts[-1].append(column)
    for columns in ([*texts, *part] for part in parts if rows):
        lines = []
        for heading, group in table.groups.items():
            lines += [[heading]] * bool(heading)
            lines += [["  " * (bool(heading) and not i) + row[i] for i in columns] for row in group]
        print_table([table.headings[i] for i in columns], lines, table.title, width=room)
