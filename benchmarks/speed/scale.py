"""Time and memory at ten times the usual size, and over long runs. It needs Linux with glibc."""

import argparse
import ctypes
import gc
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.speed import scaled_work
from benchmarks.speed.tables import Table, print_table, store

GROWTH = {
    "pairs": ("pairs: read, learn subwords, make the environment", scaled_work.corpus, 29_000),
    "rows": ("environments: 200 steps with shaping", scaled_work.environments, 256),
    "vocabulary": ("words: an `rloo` update of 32 × 4", scaled_work.vocabulary, 3_200),
    "pool": ("n-best entries: pack them, and 30 line searches", scaled_work.pool, 100_000),
}
LONG_RUNS = {
    "environment": ("the shaped environment, on ever new text", scaled_work.long_environment),
    "training": ("`rloo` on `tiny`", scaled_work.long_training),
}
ROWS = [*GROWTH, *LONG_RUNS, "multi30k"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.scale", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    for name in parser.parse_args().rows:
        table = _measure(name)
        print_table(*table)
        store(f"scale {name}", [table])


def _measure(name: str) -> Table:
    if name in GROWTH:
        header = ["size", "work", "CPU seconds", "growth", "added MB", "growth"]
        return header, [_growth(*GROWTH[name])]
    if name in LONG_RUNS:
        title, run = LONG_RUNS[name]
        sizes = ", ".join(f"{size:.0f}" for size in _alone(_resident_sizes, run))
        return ["a million episodes", "resident MB after each fifth"], [[title, sizes]]
    with tempfile.TemporaryDirectory() as folder:
        return ["Multi30k run", "peak MB"], [
            [f"`{command}`", f"{_alone(_peak, command, paths):,.0f}"]
            for command, paths in scaled_work.multi30k_runs(Path(folder))
        ]


def _growth(title: str, prepare: scaled_work.Prepare, size: int) -> list[str]:
    (seconds, memory), (more_seconds, more_memory) = (
        _alone(_cost, prepare, each) for each in (size, 10 * size)
    )
    return [
        f"{size:,} → {10 * size:,}",
        title,
        f"{seconds:.2f} → {more_seconds:.2f}",
        f"{more_seconds / seconds:.1f}×",
        f"{memory:,.0f} → {more_memory:,.0f}",
        f"{more_memory / memory:.1f}×",
    ]


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, whose heap holds nothing that an earlier measurement freed."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _cost(prepare: scaled_work.Prepare, size: int) -> tuple[float, float]:
    """CPU seconds and the rise to peak memory, after a small run has loaded all the code."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        prepare(64, Path(small))()
        work = prepare(size, Path(folder))
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, started = _megabytes("VmRSS"), time.process_time()
        work()
        return time.process_time() - started, _megabytes("VmHWM") - before


def _resident_sizes(run: scaled_work.LongRun) -> list[float]:
    sizes: list[float] = []

    def note(episodes: int) -> None:
        if episodes * 5 >= scaled_work.EPISODES * (len(sizes) + 1):
            sizes.append(_megabytes("VmRSS"))

    run(note)
    return sizes


def _peak(command: str, paths: list[str]) -> float:
    from mtgym.cli.main import main as mtgym

    sys.stdout = sys.stderr
    mtgym([*command.split(), *paths])
    return _megabytes("VmHWM")


def _megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


if __name__ == "__main__":
    main()
