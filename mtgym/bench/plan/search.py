"""The settings to try on dev: a whole grid, or as many of Optuna's proposals for every method."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mtgym.bench.plan.config import placed, require_distinct
from mtgym.bench.plan.validation import validated
from mtgym.errors import MtgymError, require

Settings = dict[str, Any]

_RANDOM_TRIES = 3  # before the scores so far guide the search
_DRAWS_FOR_A_NEW_TRY = 50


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


def propose(
    space: Space, tried: Sequence[tuple[Settings, float | None]], defaults: Settings | None = None
) -> Settings | None:
    """The next settings to try, or None if none are left. The same history gives the same answer.

    Args:
        tried: Earlier settings and their scores. Higher is better, and None is a failed run.
        defaults: Values to take as they are, where the space holds them.
    """
    try:
        import optuna
    except ImportError:
        raise MtgymError(
            'trials needs Optuna. In the folder of mtgym, run: pip install ".[tune]"'
        ) from None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    distributions = {name: _distribution(optuna, each) for name, each in space.items()}
    sampler = optuna.samplers.TPESampler(seed=len(tried), n_startup_trials=_RANDOM_TRIES)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    worst = min((score for _, score in tried if score is not None), default=0.0)
    for settings, score in tried:
        params = {name: _encoded(space[name], value) for name, value in settings.items()}
        value = worst - 1 if score is None else score
        trial = optuna.trial.create_trial(params=params, distributions=distributions, value=value)
        study.add_trial(trial)
    kept = {n: v for n, v in (defaults or {}).items() if n in space and _holds(space[n], v)}
    for finer in [0] * _DRAWS_FOR_A_NEW_TRY + [*range(1, 16)]:  # rounding must not use tries up
        drawn = study.ask(distributions).params
        found = {name: _decoded(space[name], drawn[name], finer) for name in space} | kept
        if all(found != settings for settings, _ in tried):
            return found
        study.sampler = optuna.samplers.RandomSampler(seed=len(study.trials))
    return None


def corners(space: Space) -> list[Settings]:
    """Settings that hold each end of each range and each listed value at least once."""
    values = {n: (e.low, e.high) if isinstance(e, Range) else e for n, e in space.items()}
    count = max(map(len, values.values()), default=0)
    return [{n: each[i % len(each)] for n, each in values.items()} for i in range(count)]


def _distribution(optuna: Any, values: Range | tuple[Any, ...]) -> Any:
    kinds = optuna.distributions
    if not isinstance(values, Range):  # by place, since Optuna takes only scalars
        return kinds.CategoricalDistribution(range(len(values)))
    is_whole = isinstance(values.low, int) and isinstance(values.high, int)
    kind = kinds.IntDistribution if is_whole else kinds.FloatDistribution
    return kind(values.low, values.high, log=values.low > 0)


def _holds(values: Range | tuple[Any, ...], value: Any) -> bool:
    if isinstance(values, Range):
        return isinstance(value, int | float) and values.low <= value <= values.high
    return value in values


def _encoded(values: Range | tuple[Any, ...], value: Any) -> Any:
    return value if isinstance(values, Range) else values.index(value)


def _decoded(values: Range | tuple[Any, ...], drawn: Any, finer: int) -> Any:
    """A number is rounded so that it can be typed: to two digits, or more in a narrow range."""
    if not isinstance(values, Range):
        return values[drawn]
    narrowness = max(-values.low, values.high) / (values.high - values.low)
    digits = 2 + max(round(math.log10(narrowness)), 0) + finer
    rounded = drawn if isinstance(drawn, int) else float(f"{drawn:.{digits}g}")
    return min(max(rounded, values.low), values.high)
