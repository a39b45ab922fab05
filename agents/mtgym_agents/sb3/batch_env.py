"""A `VecEnv` that plays the episodes of one update of a run, and no others."""

from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from mtgym.envs import IDLE
from mtgym.rewards import RewardError
from mtgym.training import Batch
from mtgym_agents.sb3.extractor import token_box
from mtgym_agents.sb3.vec_env import Observation, VectorAdapter, row_of


class BatchVecEnv(VectorAdapter):
    """SB3 steps every row a fixed number of times, so a row whose episode is over has to idle.

    It then shows an empty prefix, pays 0 and is always done. `playing` tells the buffers which
    steps were real. More episodes than `envs` has rows are played in waves. As for every
    other agent, wrappers change the rewards and the endings, but not what the decoder sees.

    Args:
        envs: The run's wrapped environment, with autoreset disabled.
        episodes: R, in an update.
    """

    _episodes: NDArray[np.int64]
    _prefixes: NDArray[np.int64]

    def __init__(self, envs: VectorEnv, episodes: int) -> None:
        super().__init__(envs, min(envs.num_envs, episodes))

    def load(self, batch: Batch) -> int:
        """Name each episode's source for the next `reset`. Returns enough steps to play them."""
        self._indices = batch.indices
        self._sources = batch.sources.tokens.cpu().numpy()
        self._source_lengths = batch.sources.lengths.cpu().numpy()
        return sum(int(wave.max()) for wave in batch.caps.split(self.num_envs))

    def reset(self) -> Observation:
        self.playing: list[NDArray[np.int64]] = []
        """For each step so far, each row's episode, or IDLE."""
        self.totals = np.zeros(len(self._indices))
        self.lengths = np.zeros(len(self._indices), np.int64)
        self.scores: dict[str, list[float]] = defaultdict(list)
        """The unshaped, unwrapped reward and its parts, from the episodes' closing info."""
        self._started = 0
        self._start_wave()
        return self._observe()

    def step_wait(self) -> VecEnvStepReturn:
        episodes, size = self._episodes, self.num_envs
        live = episodes != IDLE
        self.playing.append(episodes)
        infos: list[dict[str, Any]] = [{} for _ in range(size)]
        if not live.any():
            return self._observe(), np.zeros(size, np.float32), ~live, infos

        actions = np.pad(self._actions, (0, self._envs.num_envs - size))
        _, paid, terminated, truncated, info = self._envs.step(actions)
        rewards = np.where(live, paid[:size], 0.0)  # a wrapper may pay idle rows something
        if not np.isfinite(rewards).all():
            index = self._indices[episodes[~np.isfinite(rewards)][0]]
            raise RewardError(f"A wrapper paid NaN or infinity on sentence {index}.")
        self.totals[episodes[live]] += rewards[live]
        self.lengths[episodes[live]] += 1
        # As for every other agent, an episode that a wrapper cuts short has no future to estimate.
        done = ~live | (terminated | truncated)[:size]
        for row in np.flatnonzero(live & done).tolist():
            for key, value in ({"score": 0.0} | row_of(info, row)).items():
                if key.partition("/")[0] == "score":
                    self.scores[key].append(value)

        self._episodes = np.where(done, IDLE, episodes)
        self._prefixes[live, self.lengths[episodes[live]] - 1] = self._actions[live]
        if done.all() and self._started < len(self._indices):
            self._start_wave()
        return self._observe(), rewards.astype(np.float32), done, infos

    def _start_wave(self) -> None:
        wanted = self._started + np.arange(self.num_envs)
        used = wanted < len(self._indices)
        self._episodes, self._shown = np.where(used, wanted, IDLE), np.where(used, wanted, 0)
        self._prefixes = self._blank("prefix")
        self._started += self.num_envs
        indices = np.full(self._envs.num_envs, IDLE)
        indices[: used.sum()] = self._indices[wanted[used]]
        self._envs.reset(options={"index": indices})

    def _observe(self) -> Observation:
        live, sources = self._episodes[:, None] != IDLE, self._blank("source")
        sources[:, : self._sources.shape[1]] = self._sources[self._shown]
        return {
            "source": sources,
            "source_length": self._source_lengths[self._shown, None],
            "prefix": self._prefixes * live,
            "prefix_length": self.lengths[self._shown, None] * live,
        }

    def _blank(self, key: str) -> NDArray[np.int64]:
        return np.zeros((self.num_envs, *token_box(self.observation_space, key).shape), np.int64)
