"""Timing mtgym and its peers in turn."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

REPEATS = 5
ROUNDS = range(REPEATS + 1)
"""Round 0 is the warm-up."""


@dataclass(frozen=True)
class Timed:
    seconds: list[float]
    outputs: list[Any]

    def rate(self, amounts: float | list[float]) -> float:
        """The median amount of work a second, given one amount for all rounds or one for each."""
        amounts = amounts if isinstance(amounts, list) else [amounts] * len(self.seconds)
        return median(each / seconds for each, seconds in zip(amounts, self.seconds, strict=True))


@dataclass(frozen=True)
class Comparison:
    work: str
    unit: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    check: str


@dataclass(frozen=True)
class Figure:
    what: str
    value: str
    limit: str = ""


def interleaved(*contenders: Callable[[int], Any]) -> list[Timed]:
    """Each contender's CPU time and output in every round but the warm-up."""
    timed = [Timed([], []) for _ in contenders]
    gc.collect()
    gc.freeze()  # or whoever sets off a full collection pays for all the imported modules
    for number in ROUNDS:
        for contender, record in zip(contenders, timed, strict=True):
            started = time.process_time()
            output = contender(number)
            seconds = time.process_time() - started
            if number:
                record.seconds.append(seconds)
                record.outputs.append(output)
    return timed


def agreed(holds: bool, check: str) -> str:
    """A ratio between different results means nothing, so a failed check ends the run."""
    if not holds:
        raise SystemExit(f"The outputs disagree: {check}.")
    return check
