"""Proposing settings to try on dev, through Optuna, so that every method gets as many tries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
        are_numbers = all(type(end) in (int, float) for end in (self.low, self.high))
        require(are_numbers and self.low < self.high, "A range needs two numbers, low < high.")


Space = dict[str, Range | tuple[Any, ...]]
"""For each setting, its range or its list of values."""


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
    for _ in range(_DRAWS_FOR_A_NEW_TRY):
        drawn = study.ask(distributions).params
        found = {name: _decoded(space[name], drawn[name]) for name in space} | kept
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


def _decoded(values: Range | tuple[Any, ...], drawn: Any) -> Any:
    if not isinstance(values, Range):
        return values[drawn]
    rounded = drawn if isinstance(drawn, int) else float(f"{drawn:.2g}")  # to be read and typed
    return min(max(rounded, values.low), values.high)
