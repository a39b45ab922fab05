"""Holding a user's environment to the contract of `--env`, and running copies of it as rows."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mtgym.envs.meter import Meter
from mtgym.envs.shells import IDLE
from mtgym.errors import MtgymError, require


class Counted(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Counts the episodes of a user's environment, and names it in whatever goes wrong."""

    def __init__(self, env: gymnasium.Env[Any, Any], name: str, meter: Meter) -> None:
        super().__init__(env)
        self._name, self._meter, self._index = name, meter, None
        self._is_uncounted = False  # it has taken a step, and has not ended

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.give_up()
        self._index = (options or {}).get("index")
        return self._checked(2, lambda: self.env.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._checked(
            5, lambda: self.env.step(action)
        )
        ends = bool(terminated or truncated)
        self._is_uncounted = not ends
        self._meter.add(ends, ends)
        self._require(isinstance(reward, Real) and np.isfinite(reward), "pay a finite number")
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
        try:
            result = call()
        except MtgymError:
            raise
        except (Exception, SystemExit) as error:
            raise MtgymError(f"{self._name} raised {error!r} on sentence {self._index}.") from error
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
        self._observations = np.zeros(self.observation_space.shape, np.float32)  # type: ignore[arg-type]

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            for row, env in enumerate(self._envs):
                env.reset(seed=seed + row)
                env.unwrapped.np_random = self.np_random  # one generator, which a run saves
        indices = np.broadcast_to((options or {}).get("index", IDLE), self.num_envs)
        self._live, self.returns[:] = indices != IDLE, 0
        for row, (env, index) in enumerate(zip(self._envs, indices.tolist(), strict=True)):
            env.give_up()
            if index != IDLE:
                self._observations[row], info = env.reset(options={"index": index})
                require(
                    info.get("index", index) == index,
                    "The environment must start the sentence that reset's options['index'] names.",
                )
        return self._observations.copy(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        rewards, (terminated, truncated) = (
            np.zeros(self.num_envs),
            np.zeros((2, self.num_envs), bool),
        )
        infos: dict[str, Any] = {}
        for row in np.flatnonzero(self._live).tolist():
            env = self._envs[row]
            self._observations[row], rewards[row], terminated[row], truncated[row], info = env.step(
                int(env.action_space.start + actions[row])
            )
            self.returns[row] += rewards[row]
            if terminated[row] or truncated[row]:
                ending = {
                    "hypothesis": str(info["hypothesis"]),
                    "score": float(info.get("score", self.returns[row])),
                    "statistics": numbers_in(info.get("statistics", {})),
                }
                infos = self._add_info(infos, ending, row)
        self._live &= ~(terminated | truncated)
        return self._observations.copy(), rewards, terminated, truncated, infos


def numbers_in(statistics: Any) -> dict[str, float]:
    """Return the entries of `info["statistics"]` that are numbers, as floats."""
    require(isinstance(statistics, dict), "info['statistics'] must be a dict of numbers.")
    entries = statistics.items()
    return {str(name): float(x) for name, x in entries if isinstance(x, Real | np.bool_)}
