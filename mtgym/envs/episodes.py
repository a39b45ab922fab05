"""Playing whole episodes in a vector environment, and the record of what happened in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike, NDArray

from mtgym.envs.rules import PART_PREFIX, BoolArray, IntArray
from mtgym.envs.shells import IDLE
from mtgym.envs.translation import TranslationVectorEnv
from mtgym.errors import MtgymError, require
from mtgym.metrics.base import FloatArray

MOST_STEPS = 10_000

Choose = Callable[[IntArray, int, Any], IntArray]
"""From the places of L unfinished episodes, their step and what they observe, to (L,) actions."""


@dataclass(frozen=True)
class Episodes:
    """R finished episodes, padded with zeros to T steps."""

    actions: IntArray
    """(R, T) the action of each step."""
    lengths: IntArray
    """(R,) the number of steps in each episode."""
    rewards: FloatArray
    """(R, T) the reward of each step, after shaping and wrappers."""
    observed: NDArray[Any] | None
    """(R, T, F) what was observed before each action, if it was recorded. See `flat`."""
    returns: FloatArray
    """(R,) each episode's total reward, before wrappers."""
    endings: dict[str, NDArray[Any]]
    """(R,) for each key of the last `info`, with None or NaN where an episode lacked it."""
    statistics: dict[str, FloatArray]
    """(R,) likewise for each of the environment's statistics."""

    @property
    def hypotheses(self) -> list[Any]:
        """The text that each episode ended with, or None if it was cut short."""
        return list(self.endings.get("hypothesis", [None] * len(self.lengths)))

    @property
    def infos(self) -> list[dict[str, Any]]:
        """Each episode's last `info`, as a single environment gives it."""
        return [
            {key: column[i] for key, column in self.endings.items()}
            | {"statistics": {name: float(column[i]) for name, column in self.statistics.items()}}
            for i in range(len(self.lengths))
        ]

    @property
    def scores(self) -> dict[str, FloatArray]:
        """(R,) for `score`, the reward before shaping, and for each of its parts."""
        parts = {key: x for key, x in self.endings.items() if key.startswith(PART_PREFIX)}
        return {"score": self.endings.get("score", np.zeros(len(self.lengths))), **parts}


def flat(observations: Any) -> NDArray[Any]:
    """Return (B, F) observations. The plain problem's are a source's length, then its ids."""
    if isinstance(observations, dict):
        return np.hstack([observations["source_length"], observations["source"]])
    return np.asarray(observations)


def mean_statistics(statistics: Mapping[str, ArrayLike]) -> dict[str, float]:
    """Return each statistic's mean over the episodes that have it, if any has."""
    columns = {name: np.asarray(values) for name, values in statistics.items()}
    known = {name: column[np.isfinite(column)] for name, column in columns.items()}
    return {name: float(column.mean()) for name, column in known.items() if len(column)}


def play(envs: VectorEnv, indices: IntArray, choose: Choose, *, observing: bool = True) -> Episodes:
    """Play one episode of each of R sentences.

    Args:
        envs: From `Problem.make_rows`, wrapped or not.
        indices: (R,) the sentences.
        choose: The policy.
        observing: Whether to record the observations and give them to the policy.
    """
    size, inner = len(indices), envs.unwrapped
    steps: list[tuple[Any, ...]] = []
    returns, endings, statistics = np.zeros(size), dict[str, Any](), dict[str, Any]()
    for first in range(0, size, envs.num_envs):
        places = np.arange(first, first + envs.num_envs)
        live = places < size
        observations, _ = envs.reset(
            options={"index": np.where(live, indices[places % size], IDLE)}
        )
        for t in count():
            seen = flat(observations)[live] if observing else None
            actions = np.zeros(envs.num_envs, np.int64)
            actions[live] = taken = choose(places[live], t, seen)
            observations, paid, terminated, truncated, info = envs.step(actions)
            # Only now can idle rows be masked: a wrapper may have paid them something.
            steps.append((places[live], t, taken, np.asarray(paid)[live], seen))
            ended = live & (terminated | truncated)
            if ended.any():
                returns[places[ended]] = inner.returns[ended]  # type: ignore[attr-defined]
                _keep(endings, info, places, ended, size)
                _keep(statistics, info.get("statistics", {}), places, ended, size)
            if not (live := live & ~ended).any():
                break
            if observing and t + 1 >= MOST_STEPS:
                raise MtgymError(
                    f"The episode of sentence {indices[places[live][0]]} has not ended after "
                    f"{MOST_STEPS:,} steps. The environment must end it, whatever the agent does."
                )
    if envs is not inner:  # the meter counts an episode that was cut short once its row is reset
        inner.reset(options={"index": IDLE})

    rows, times, *columns = zip(*steps, strict=True)
    at = np.concatenate(rows), np.repeat(times, list(map(len, rows)))
    actions, rewards = _padded(columns[0], at, size), _padded(columns[1], at, size)
    observed = _padded(columns[2], at, size) if observing else None
    lengths = np.bincount(at[0], minlength=size)
    return Episodes(actions, lengths, rewards, observed, returns, endings, statistics)


def replay(
    envs: VectorEnv,
    indices: IntArray,
    actions: IntArray,
    lengths: IntArray,
    *,
    observing: bool = False,
) -> Episodes:
    """Play (R, T) given actions. On the plain problem the reward scores them all in one call.

    A wrapper may end an episode early, which cuts its actions short.
    """

    def given(places: IntArray, t: int, _: Any) -> IntArray:
        require(
            bool((lengths[places] > t).all()),
            "A played sequence must end with the end token or reach its cap.",
        )
        return actions[places, t]

    if not isinstance(inner := envs.unwrapped, TranslationVectorEnv):
        return play(envs, indices, given, observing=observing)
    with inner.expecting(indices, actions, lengths):
        return play(envs, indices, given, observing=observing)


def _keep(
    kept: dict[str, Any], info: dict[str, Any], places: IntArray, ended: BoolArray, size: int
) -> None:
    """Copy what a batched `info` says of the rows that have just ended."""
    for key, column in info.items():
        if isinstance(column, np.ndarray) and column.ndim == 1 and not key.startswith("_"):
            if key not in kept:
                kept[key] = np.full(size, np.nan if column.dtype.kind in "biuf" else None)
            covered = ended & info.get(f"_{key}", True)
            kept[key][places[covered]] = column[covered]


def _padded(parts: tuple[NDArray[Any], ...], at: tuple[IntArray, IntArray], size: int) -> Any:
    values = np.concatenate(parts)
    padded = np.zeros((size, at[1].max() + 1, *values.shape[1:]), values.dtype)
    padded[at] = values
    return padded
