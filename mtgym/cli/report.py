"""`mtgym report`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.tables import pairs_table, scores_table
from mtgym.bench.report.writer import PAGE, write_report
from mtgym.bench.results import Results
from mtgym.bench.runner import is_superseded
from mtgym.cli import parse, print_table
from mtgym.data import printable
from mtgym.errors import warn


@dataclass(frozen=True)
class Options:
    """Write a benchmark's page, tables and plots into its subfolder `report`."""

    folder: Positional[Path]
    """What `mtgym bench` was given as --out. It needs to hold only results.json.xz."""


def run(arguments: list[str]) -> None:
    folder = parse(Options, "report", arguments).folder.expanduser()
    results = Results.load(folder)
    if is_superseded(results, folder):
        warn("These results are of an earlier configuration: the latest one has not finished.")
    report(results, folder)


def report(results: Results, folder: Path) -> None:
    sections = analyse(results)
    tables = (make(section) for section in sections for make in (scores_table, pairs_table))
    for table in (each for each in tables if each.groups):
        rows = []
        for heading, group in table.groups.items():
            rows += [[heading], *([f"  {label}", *cells] for label, *cells in group)]
        print_table(table.headings, rows, table.title)
    for caution in cautions(results):
        print(printable(caution))
    write_report(results, sections, folder / "report")
    print(printable(f"Report: {folder / 'report' / PAGE}"))
