"""Batches of sources, and playing token sequences through the vector environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from torch import Tensor

from mtgym.envs import IDLE, TranslationVectorEnv
from mtgym.errors import MtgymError, require
from mtgym.models import Sequences
from mtgym.rewards import RewardError


@dataclass(frozen=True, eq=False)
class Batch:
    """B source sentences to train on, without their references."""

    indices: NDArray[np.int64]
    """(B,) each source's index in the run's dataset."""
    sources: Sequences
    """The B sources' token ids."""
    caps: Tensor
    """(B,) the most actions in each source's episode, the end token included."""

    def __len__(self) -> int:
        return len(self.indices)


@dataclass(frozen=True, eq=False)
class Rollout:
    """K finished episodes for each of B sources, from `Context.rollout` or `Context.play`.

    There are R = B · K rows, and row b · K + k is the k-th episode of source b.
    """

    batch: Batch
    """The B sources."""
    sequences: Sequences
    """The actions of the R episodes, padded to T steps."""
    rewards: Tensor
    """(R, T) the reward of each step, after shaping and wrappers; 0 at padding."""
    scores: Tensor
    """(R,) the reward of each whole translation, before shaping and wrappers."""
    hypotheses: list[str]
    """The text of each of the R translations."""
    log_probs: Tensor | None = None
    """(R, T) each action's log-probability when it was sampled, without gradients.

    It is 0 at padding, and None for episodes from `Context.play`.
    """

    @property
    def mask(self) -> Tensor:
        """(R, T) True at real steps."""
        return self.sequences.mask

    @property
    def totals(self) -> Tensor:
        """(B, K) each episode's summed rewards, grouped by source."""
        return self.rewards.sum(dim=1).view(len(self.batch), -1)

    @property
    def returns(self) -> Tensor:
        """(R, T) the undiscounted return Gₜ from each step on."""
        return self.rewards.flip(1).cumsum(dim=1).flip(1)


@dataclass(frozen=True)
class Played:
    rewards: NDArray[np.float64]  # (R, T)
    lengths: NDArray[np.int64]  # (R,)
    endings: dict[str, NDArray[Any]]  # (R,) for each key of the closing info


def play(envs: VectorEnv, indices: NDArray[np.int64], sequences: Sequences) -> Played:
    """Step `envs`, whose autoreset is disabled, through each sentence's given actions.

    A wrapper may end an episode early, which cuts its sequence short.
    """
    actions, given = sequences.tokens.cpu().numpy(), sequences.lengths.cpu().numpy()
    inner = envs.unwrapped
    if not isinstance(inner, TranslationVectorEnv):
        return _play(envs, indices, actions, given)
    with inner.expecting(indices, actions, given):
        played = _play(envs, indices, actions, given)
    if envs is not inner:  # the meter counts an episode that was cut short once its row is reset
        inner.reset(options={"index": IDLE})
    return played


def _play(
    envs: VectorEnv,
    indices: NDArray[np.int64],
    actions: NDArray[np.int64],
    given: NDArray[np.int64],
) -> Played:
    played = Played(np.zeros(actions.shape), np.zeros(len(actions), np.int64), {})
    for start in range(0, len(actions), envs.num_envs):
        rows = np.arange(start, start + envs.num_envs)
        live = rows < len(actions)
        rows = np.where(live, rows, 0)
        envs.reset(options={"index": np.where(live, indices[rows], IDLE)})
        for t in range(actions.shape[1]):
            _, paid, terminated, truncated, info = _step(
                envs, actions[rows, t], indices[rows[live]]
            )
            # Only now can idle rows be masked: a wrapper may have paid them something.
            played.rewards[rows[live], t] = np.asarray(paid)[live]
            ended = live & (terminated | truncated)
            played.lengths[rows[ended]] = t + 1
            _keep_endings(played.endings, info, rows, ended, len(actions))
            live &= ~ended
            if not live.any():
                break
            require(
                bool((given[rows[live]] > t + 1).all()),
                "A played sequence must end with the end token or reach its cap.",
            )
    unpaid = ~np.isfinite(played.rewards).all(axis=1)
    if unpaid.any():
        index = indices[unpaid][0]
        dataset = getattr(envs.unwrapped, "dataset", None)
        source = f", source {dataset.corpus.sources[index]!r}" if dataset else ""
        raise RewardError(f"A wrapper paid NaN or infinity on sentence {index}{source}.")
    return played


def _step(envs: VectorEnv, actions: NDArray[np.int64], live: NDArray[np.int64]) -> tuple[Any, ...]:
    try:
        return envs.step(actions)
    except (Exception, SystemExit) as error:
        if isinstance(error, MtgymError) or envs is envs.unwrapped:
            raise
        sentences = ", ".join(map(str, dict.fromkeys(live.tolist())))
        raise RewardError(
            f"A wrapper raised {error!r} on one of the sentences {sentences}."
        ) from error


def _keep_endings(
    endings: dict[str, NDArray[Any]],
    info: dict[str, Any],
    rows: NDArray[np.int64],
    ended: NDArray[np.bool_],
    size: int,
) -> None:
    for key, column in info.items():
        if isinstance(column, np.ndarray) and column.ndim == 1 and f"_{key}" in info:
            if key not in endings:
                endings[key] = np.full(size, "" if column.dtype == object else 0, column.dtype)
            covered = ended & info[f"_{key}"]
            endings[key][rows[covered]] = column[covered]


def to_rollout(batch: Batch, sequences: Sequences, played: Played) -> Rollout:
    device, width = sequences.tokens.device, int(played.lengths.max())
    lengths = torch.from_numpy(played.lengths).to(device)
    tokens = sequences.tokens[:, :width] * (torch.arange(width, device=device) < lengths[:, None])
    return Rollout(
        batch,
        Sequences(tokens, lengths),
        torch.from_numpy(played.rewards[:, :width]).float().to(device),
        torch.from_numpy(played.endings.get("score", np.zeros(len(lengths)))).float().to(device),
        list(played.endings.get("hypothesis", [""] * len(lengths))),
    )
