"""The settings to try on dev: a whole grid, or a few points that fill the ranges evenly."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtgym.bench.plan.config import placed, require_distinct
from mtgym.bench.plan.validation import validated
from mtgym.errors import require

Settings = dict[str, Any]

_REDRAWS = 100  # for want of distinct tries, where the values are few


@dataclass(frozen=True)
class Range:
    """Searched on a log scale if `low` is above 0, and in whole numbers if both ends are whole."""

    low: Any
    high: Any

    def __post_init__(self) -> None:
        ends = self.low, self.high
        are_numbers = all(type(end) in (int, float) and abs(end) <= 1e300 for end in ends)
        require(
            are_numbers and self.low < self.high, "A range needs two finite numbers, low < high."
        )


Space = dict[str, Range | tuple[Any, ...]]
"""For each setting, its range or its list of values."""


def space_of(choose: dict[str, Any], hints: dict[str, Any]) -> Space:
    """An entry's `choose`, with the type of each setting."""
    space: Space = {}
    for name, given in validated(choose, dict.fromkeys(hints, Any), "choose").items():
        hint, place = hints[name], f"choose.{name}"
        if isinstance(given, dict):
            with placed(place):
                ends = vars(validated(given, Range)).values()
                space[name] = Range(*(validated(end, hint, "Each end") for end in ends))
        else:
            space[name] = values = validated(given, tuple[hint, ...], place)  # type: ignore[valid-type]
            require_distinct(values, name)
    return space


def combinations(lists: dict[str, Any]) -> Iterator[Settings]:
    for name, values in lists.items():
        require(
            not isinstance(values, Range),
            "A range in choose needs trials = N, above the first table.",
        )
        require_distinct(values, name)
    for values in itertools.product(*lists.values()):
        yield dict(zip(lists, values, strict=True))


def design(space: Space, count: int, seed: int) -> list[Settings]:
    """Return a Latin hypercube: each setting's range is cut into `count` parts, one for each try.

    A setting's values depend only on its name, its range and the seed. So under one seed, all
    methods with the same range try the same values, in whatever order their settings are listed.
    """
    sizes = [math.inf if isinstance(each, Range) else len(each) for each in space.values()]
    if math.prod(sizes) <= count:
        return list(combinations(space))
    streams = {name: np.random.default_rng([seed, *name.encode()]) for name in sorted(space)}
    tries: dict[str, Settings] = {}
    for _ in range(_REDRAWS):
        shares = {n: (r.permutation(count) + r.random(count)) / count for n, r in streams.items()}
        for number in range(count):
            found = {name: _value_at(space[name], shares[name][number]) for name in shares}
            tries[repr(found)] = found
            if len(tries) == count:
                return list(tries.values())
    return list(tries.values())


def corners(space: Space) -> list[Settings]:
    """Settings that hold each end of each range and each listed value at least once."""
    values = {n: (e.low, e.high) if isinstance(e, Range) else e for n, e in space.items()}
    count = max(map(len, values.values()), default=0)
    return [{n: each[i % len(each)] for n, each in values.items()} for i in range(count)]


def _value_at(values: Range | tuple[Any, ...], share: float) -> Any:
    """The value at this share of the way. It is rounded so that it can be typed."""
    if not isinstance(values, Range):
        return values[int(share * len(values))]
    is_whole = isinstance(values.low, int) and isinstance(values.high, int)
    low, high = values.low, values.high + is_whole
    value = low ** (1 - share) * high**share if low > 0 else low + (high - low) * share
    narrowness = max(-low, high) / (high - low)
    digits = 3 + max(round(math.log10(narrowness)), 0)
    rounded = math.floor(value) if is_whole else float(f"{value:.{digits}g}")
    return min(max(rounded, values.low), values.high)
