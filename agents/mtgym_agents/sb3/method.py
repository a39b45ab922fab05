"""A Stable-Baselines3 algorithm as a method: each update is one call of its `train`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.logger import Logger

from mtgym import MtgymError
from mtgym.training import Batch, Context, Method, Rollout, lr_factor, optimizer_class


@dataclass(kw_only=True)
class StableBaselines(Method):
    """The run samples the episodes and keeps the budget. SB3 takes the optimiser's steps."""

    samples: int = 4
    """Translations sampled for each source sentence. Each is one episode."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples")

    @property
    def plays_any_problem(self) -> bool:
        return False  # SB3's own MlpPolicy does, from a script

    def learn(self, context: Context, batch: Batch) -> None:
        """Play the batch's episodes, put them in the model's buffer, train, and log."""
        raise NotImplementedError

    def build(self, context: Context, algorithm: type, policy: type, **arguments: Any) -> Any:
        """Create the SB3 model, which has no environment and trains the run's decoder in place."""
        arguments["policy_kwargs"] |= {
            "init": context.checkpoint,
            "in_place": True,
            "optimizer_class": optimizer_class(self.optimizer),
            "optimizer_kwargs": {"weight_decay": self.weight_decay},
        }
        arguments |= {"gamma": 1.0, "max_grad_norm": self.clip_norm or math.inf}
        self._model = model = algorithm(
            policy, None, self.lr, device=context.device, _init_setup_model=False, **arguments
        )
        envs, model.n_envs = context.envs.unwrapped, 1
        model.observation_space = envs.single_observation_space
        model.action_space = envs.single_action_space
        model._setup_model()  # as SB3's `load` does for a model without an environment
        model.set_logger(Logger(folder=None, output_formats=[]))
        self.policy_optimizer = model.policy.optimizer
        return model

    def observations(self, rollout: Rollout) -> dict[str, NDArray[Any]]:
        """Return (N, 1, ...) what was observed at the N real steps, episode after episode.

        A prefix is followed by the rest of its episode, which the policy does not read.
        """
        rows, steps = rollout.mask.cpu().numpy().nonzero()
        sources, owners = rollout.batch.sources, rows // self.samples
        seen = {
            "source": sources.tokens.cpu().numpy()[owners],
            "source_length": sources.lengths.cpu().numpy()[owners, None],
            "prefix": rollout.sequences.tokens.cpu().numpy()[rows],
            "prefix_length": steps[:, None],
        }
        for key, ids in seen.items():
            (width,) = self._model.observation_space[key].shape
            seen[key] = np.pad(ids, ((0, 0), (0, width - ids.shape[1])))[:, None]
        return seen

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        rate = self.lr * lr_factor(self.schedule, self.lr_warmup, context.progress)
        self._model.lr_schedule = lambda _: rate
        batch = context.batch(np.concatenate([each.indices for each in batches]))
        with _global_numpy_seed(int(context.rng.integers(2**32))):  # SB3's buffers draw from it
            self.learn(context, batch)
        if not all(each.isfinite().all() for each in context.decoder.parameters()):
            raise MtgymError("An update left weights that are not finite. Lower --lr.")
        context.log(lr=rate)


@contextmanager
def _global_numpy_seed(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator within the block, and then put its state back."""
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002
