"""A batch of sources, and the episodes that were played on it, as tensors."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgym.envs.episodes import Episodes
from mtgym.models import Sequences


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
    statistics: dict[str, Tensor] = field(default_factory=dict)
    """(R,) for each number that the environment reports of an episode, such as its latency."""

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


def to_rollout(batch: Batch, episodes: Episodes) -> Rollout:
    """Return the episodes as tensors, on the batch's device."""

    def tensor(values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(batch.caps.device)

    observed = None if episodes.observed is None else tensor(episodes.observed)
    return Rollout(
        batch,
        Sequences(tensor(episodes.actions), tensor(episodes.lengths), observed),
        tensor(episodes.rewards).float(),
        tensor(np.nan_to_num(episodes.scores["score"])).float(),
        [text or "" for text in episodes.hypotheses],
        statistics={name: tensor(x).float() for name, x in episodes.statistics.items()},
    )
