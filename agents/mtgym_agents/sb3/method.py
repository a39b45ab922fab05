"""A Stable-Baselines3 algorithm as a method: each update is one round of its `learn`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from mtgym import MtgymError
from mtgym.envs import IDLE
from mtgym.models import Sequences
from mtgym.training import Batch, Context, Method, lr_factor, optimizer_class
from mtgym_agents.sb3.batch_env import BatchVecEnv


@dataclass(kw_only=True)
class StableBaselines(Method):
    """The trainer chooses the sentences and keeps the budget. SB3 collects, and takes the steps."""

    samples: int = 4
    """Translations sampled for each source sentence. Each is one episode."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples")

    @property
    def plays_any_problem(self) -> bool:
        return False  # SB3's own MlpPolicy does, from a script

    def build(self, env: BatchVecEnv, policy_kwargs: dict[str, Any], **shared: Any) -> Any:
        """Create the SB3 model, and keep as attributes the parts of it that a run must save."""
        raise NotImplementedError

    def set_rollout_length(self, steps: int) -> None:
        """Have the next round collect this many steps from each row."""
        raise NotImplementedError

    def figures(self, recorded: dict[str, Any]) -> dict[str, float]:
        """What to log of a round, given SB3's records."""
        raise NotImplementedError

    def setup(self, context: Context) -> None:
        self._progress = context.progress

        def learning_rate(_: float) -> float:
            return self.lr * lr_factor(self.schedule, self.lr_warmup, self._progress)

        self._env = BatchVecEnv(context.envs, self.accumulate * self.batch_size * self.samples)
        self._model = self.build(
            self._env,
            {
                "init": context.checkpoint,
                "optimizer_class": optimizer_class(self.optimizer),
                "optimizer_kwargs": {"weight_decay": self.weight_decay},
            },
            learning_rate=learning_rate,
            gamma=1.0,
            max_grad_norm=self.clip_norm or math.inf,
            device=context.device,
        )
        self._model.set_logger(Logger(folder=None, output_formats=[]))
        self.policy_optimizer = self._model.policy.optimizer

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        self._progress = context.progress
        batch = context.batch(np.concatenate([each.indices for each in batches]))
        env, model = self._env, self._model
        steps = env.load(context.batch(batch.indices.repeat(self.samples)))
        self.set_rollout_length(steps)
        # SB3 draws from the action space and from NumPy's global generator.
        for_actions, for_numpy = context.rng.integers(2**32, size=2).tolist()
        model.action_space.seed(for_actions)
        with _global_numpy_seed(for_numpy):
            model.learn(steps * env.num_envs, log_interval=None)
        context.envs.unwrapped.reset(options={"index": IDLE})  # counts episodes that were cut short

        recorded = model.logger.name_to_value
        figures = self.figures(recorded)
        if not all(each.isfinite().all() for each in context.decoder.parameters()):
            raise MtgymError("An update left weights that are not finite. Lower --lr.")
        context.log(lr=recorded["train/learning_rate"], **figures)
        self._log_episodes(context, batch)

    def _log_episodes(self, context: Context, batch: Batch) -> None:
        env, episodes = self._env, len(self._env.totals)
        context.log(reward=env.totals.mean())
        context.log(**{key: sum(values) / episodes for key, values in env.scores.items()})
        lengths = torch.from_numpy(env.lengths)
        context.log_length_ratio(batch, Sequences(lengths.new_zeros(episodes, 0), lengths))


@contextmanager
def _global_numpy_seed(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator within the block, and then put its state back."""
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002
