"""Stable-Baselines3's buffers, less the idle steps of a `BatchVecEnv`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.buffers import DictReplayBuffer, DictRolloutBuffer
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from mtgym.envs import IDLE
from mtgym_agents.reinforce import leave_one_out_mean
from mtgym_agents.sb3.batch_env import BatchVecEnv


class BatchRolloutBuffer(DictRolloutBuffer):
    """Yields all real steps as one minibatch, so that they share their sources and prefixes.

    Args:
        critic: Gives the real steps' values, all in one pass.
        centre_over: K, to take from each episode's last reward the mean total of its source's
            other K − 1 episodes.
    """

    def __init__(
        self,
        *args: Any,
        env: BatchVecEnv,
        critic: Callable[[Any], Tensor],
        centre_over: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._env, self._critic, self._centre_over = env, critic, centre_over

    def compute_returns_and_advantage(self, last_values: Tensor, dones: NDArray[Any]) -> None:
        episodes = np.stack(self._env.playing)  # (steps, rows)
        real = episodes != IDLE
        self.observations = {key: each[real] for key, each in self.observations.items()}
        with torch.no_grad():
            values = self._critic(obs_as_tensor(self.observations, self.device))
        self.values[real] = values[:, 0].cpu().numpy()
        if self._centre_over:
            totals = torch.from_numpy(self._env.totals).view(-1, self._centre_over)
            last = real & np.vstack([self.episode_starts[1:], dones]).astype(bool)
            self.rewards[last] -= leave_one_out_mean(totals).flatten().numpy()[episodes[last]]
        super().compute_returns_and_advantage(last_values, dones)
        for name in ("actions", "values", "log_probs", "advantages", "returns"):
            setattr(self, name, getattr(self, name)[real])

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        yield self._get_samples(np.arange(len(self.actions)))


class BatchReplayBuffer(DictReplayBuffer):
    """Keeps real steps in a single column, and can be saved as plain arrays."""

    def __init__(self, *args: Any, env: BatchVecEnv, **kwargs: Any) -> None:
        kwargs.update(n_envs=1, handle_timeout_termination=False)
        super().__init__(*args, **kwargs)
        self._env = env

    def add(  # type: ignore[override]
        self,
        obs: dict[str, NDArray[Any]],
        next_obs: dict[str, NDArray[Any]],
        action: NDArray[Any],
        reward: NDArray[Any],
        done: NDArray[Any],
        infos: list[dict[str, Any]],
    ) -> None:
        for row in np.flatnonzero(self._env.playing[-1] != IDLE).tolist():
            before, after = ({key: each[key][row] for key in each} for each in (obs, next_obs))
            super().add(before, after, action[row], reward[row], done[row], [])

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: array[: self.size()] for name, array in self._arrays().items()}
        return {"position": self.pos, "full": self.full, "arrays": arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pos, self.full = state["position"], state["full"]
        for name, array in self._arrays().items():
            array[: self.size()] = state["arrays"][name]

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {
            **self.observations,
            **{f"next_{key}": array for key, array in self.next_observations.items()},
            "actions": self.actions,
            "rewards": self.rewards,
            "dones": self.dones,
        }
