"""Time mtgym beside its peers, check that their outputs agree, and print and store the tables."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.speed.tables import Table, print_table, store
from benchmarks.speed.timing import Comparison, Figure
from benchmarks.speed.workload import Workload

ROWS = {
    "bleu": ("rewards", "sentence_bleu"),
    "environment": ("rewards", "environment"),
    "shaping": ("rewards", "shaping"),
    "sampling": ("decoding", "sampling"),
    "beam": ("decoding", "beam"),
    "greedy": ("decoding", "greedy_decoding"),
    "marian": ("decoding", "marian"),
    "rloo": ("updates", "rloo"),
    "throughput": ("updates", "throughput"),
    "trl": ("language_model", "trl"),
    "problems": ("problems", "frozen_models"),
    "mert": ("mert", "mert"),
    "startup": ("startup", "startup"),
    "runs": ("whole_runs", "whole_runs"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    parser.add_argument("--run", type=Path, help="take the weights from this Multi30k run")
    options = parser.parse_args()
    workload = Workload(options.run)
    for name in options.rows:
        print(f"Timing {name}.", file=sys.stderr)
        (module, function), results = ROWS[name], []
        try:
            results += getattr(import_module(f"{__package__}.{module}"), function)(workload)
        except FileNotFoundError as error:
            print(f"Skipped {name}: {error}", file=sys.stderr)
        finally:  # what agreed is kept, even if a later check fails
            tables = _tables(results)
            for table in tables:
                print_table(*table)
            if results and not options.run:
                store(name, tables)


def _tables(results: list[Comparison | Figure]) -> list[Table]:
    return [
        (
            ["work", "mtgym", "peer", "its speed", "ratio", "target", "agreement"],
            [_cells(each) for each in results if isinstance(each, Comparison)],
        ),
        (
            ["figure", "measured", "limit"],
            [[each.what, each.value, each.limit] for each in results if isinstance(each, Figure)],
        ),
    ]


def _cells(row: Comparison) -> list[str]:
    ratio = row.ours / row.theirs
    target = "" if row.target is None else f"{row.target}×" + ", missed" * (ratio < row.target)
    ours, theirs = (f"{float(f'{rate:.3g}'):,.10g}" for rate in (row.ours, row.theirs))
    return [row.work, f"{ours} {row.unit}/s", row.peer, theirs, f"{ratio:.2f}×", target, row.check]


if __name__ == "__main__":
    main()
