"""Holding a user's environment to the contract of `--env`, and running copies of it as rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, vector

from mtgym.envs.meter import Meter
from mtgym.envs.shells import IDLE
from mtgym.errors import blaming, require


def layers(env: Any) -> Iterator[Any]:
    """Yield each wrapper of a single or a vector environment, the outermost first."""
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env


def require_fixed_scales(env: Any) -> None:
    """Refuse those of Gymnasium's normalising wrappers that would make dev differ from training."""
    learning = [each for each in layers(env) if getattr(each, "update_running_mean", False)]
    require(
        not any(
            isinstance(each, NormalizeObservation | vector.NormalizeObservation)
            for each in learning
        ),
        "NormalizeObservation learns a scale that no checkpoint holds, so evaluation would "
        "show the policy other numbers. Scale by constants, with TransformObservation.",
    )
    require(
        not any(isinstance(each, NormalizeReward) for each in learning),
        "Inside the environment, NormalizeReward would also rescale the pay on dev, which "
        "chooses the best checkpoint. Give Gymnasium's vector form of it as a --wrapper.",
    )


class Counted(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Counts the episodes of a user's environment, and names it in whatever goes wrong.

    Args:
        is_shaped: Whether each step counts as a reward call, and not only the last.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], name: str, meter: Meter, *, is_shaped: bool = False
    ) -> None:
        super().__init__(env)
        self._name, self._meter, self._is_shaped, self._index = name, meter, is_shaped, None
        self._is_uncounted = False  # it has taken a step, and has not ended

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.give_up()
        self._index = dict.get(options or {}, "index")  # which leaves `_Options` unread
        return self._checked(2, lambda: self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._checked(
            5, lambda: self.env.step(action)
        )
        ends = bool(terminated or truncated)
        self._is_uncounted = not ends
        self._meter.add(ends, ends or self._is_shaped)
        self._require(math.isfinite(reward := _number(reward)), "pay a finite number")
        self._require(
            not ends or isinstance(info.get("hypothesis"), str),
            "end each episode with its text as info['hypothesis']",
        )
        return observation, reward, terminated, truncated, info

    def give_up(self) -> None:
        """End the episode unpaid. One that has taken a step still counts."""
        self._meter.add(self._is_uncounted, 0)
        self._is_uncounted = False

    def _checked(self, size: int, call: Callable[[], Any]) -> Any:
        with blaming(f"{self._name} failed on sentence {self._index}"):
            result = call()
        self._require(
            isinstance(result, tuple) and len(result) == size and isinstance(result[-1], dict),
            "return (observation, info) from reset, and five values from step",
        )
        self._require(
            np.shape(result[0]) == self.observation_space.shape and np.isfinite(result[0]).all(),
            f"give observations of the shape {self.observation_space.shape}, all finite",
        )
        return result

    def _require(self, holds: Any, duty: str) -> None:
        require(bool(holds), f"{self._name} must {duty}, and did not on sentence {self._index}.")


class _Options(dict[str, int]):
    """The options of a reset, which note whether anything has looked into them."""

    was_read = False

    def __getitem__(self, key: str) -> int:
        self.was_read = True
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[str]:  # without it, `{**options}` would skip `__getitem__`
        return iter(self.keys())

    def __getattribute__(self, name: str) -> Any:
        if name in vars(dict):
            self.was_read = True
        return super().__getattribute__(name)


class Copies(VectorEnv[Any, Any, Any]):
    """Single environments as the rows of one, in which finished rows idle.

    Gymnasium's `SyncVectorEnv` can neither give each row its own index nor let one idle.
    """

    def __init__(self, envs: Sequence[Any]) -> None:
        self._envs, self.num_envs = envs, len(envs)
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = envs[0].observation_space
        self.single_action_space = gymnasium.spaces.Discrete(envs[0].action_space.n)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.drawable = getattr(envs[0].unwrapped, "drawable", None)
        self.returns, self._live = np.zeros(self.num_envs), np.zeros(self.num_envs, np.bool_)
        self._observations = np.zeros((len(envs), *envs[0].observation_space.shape), np.float32)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            first = 0 if self.drawable is None else int(self.drawable[0])
            for row, env in enumerate(self._envs):
                env.reset(seed=seed + row, options={"index": first})
                env.unwrapped.np_random = self.np_random  # one generator, which a run saves
        self.indices = np.broadcast_to((options or {}).get("index", IDLE), self.num_envs)
        self._live, self.returns[:] = self.indices != IDLE, 0
        for row, (env, index) in enumerate(zip(self._envs, self.indices.tolist(), strict=True)):
            env.give_up()
            if index != IDLE:
                asked, seen = _Options(index=index), self._observations
                seen[row], info = env.reset(options=asked)
                is_as_first = np.array_equal(seen[row], seen[self._live.argmax()])
                require(
                    info.get("index", index) == index and (asked.was_read or is_as_first),
                    "The environment must start the sentence that reset's options['index'] names.",
                )
        return self._observations.copy(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        infos: dict[str, Any] = {}
        for row in np.flatnonzero(self._live).tolist():
            env = self._envs[row]
            self._observations[row], rewards[row], terminated[row], truncated[row], info = env.step(
                int(env.action_space.start + actions[row])
            )
            self.returns[row] += rewards[row]
            if terminated[row] or truncated[row]:
                score = _number(info.get("score"))
                ending = {
                    "hypothesis": str(info["hypothesis"]),
                    "score": self.returns[row] if math.isnan(score) else score,
                    "statistics": numbers_in(info.get("statistics", {})),
                }
                infos = self._add_info(infos, ending, row)
        self._live &= ~(terminated | truncated)
        return self._observations.copy(), rewards, terminated, truncated, infos


def numbers_in(statistics: Any) -> dict[str, float]:
    """Return the entries of `info["statistics"]` that are numbers, as floats."""
    require(isinstance(statistics, dict), "info['statistics'] must be a dict of numbers.")
    numbers = {str(name): _number(value) for name, value in statistics.items()}
    return {name: number for name, number in numbers.items() if not math.isnan(number)}


def _number(value: Any) -> float:
    """Return a number, or the only one in an array or a tensor, as a float, or else NaN."""
    if hasattr(value, "item") and math.prod(value.shape) == 1:
        value = value.item()
    return float(value) if isinstance(value, Real) else math.nan
