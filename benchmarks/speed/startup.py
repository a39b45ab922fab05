"""Whole processes, from the interpreter's start to their exit."""

import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.speed.timing import ROUNDS, Figure

MTGYM = str(Path(sys.executable).with_name("mtgym"))
_MAKE = "import gymnasium, mtgym; gymnasium.make('mtgym/Translation-v0')"


def startup(_: object) -> Iterator[Figure]:
    yield Figure("`mtgym --help`", process_seconds(MTGYM, "--help"), "0.5 s")
    yield Figure(
        "starting Python, importing and making the bundled environment",
        process_seconds(sys.executable, "-c", _MAKE),
        "1 s",
    )


def process_seconds(*command: str) -> str:
    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    seconds = []
    for _ in ROUNDS:
        before = children()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(children() - before)
    return f"{median(seconds[1:]):.2f} s"
