"""Whole episodes from a store, with what each step was paid."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtgym.models import Sequences
from mtgym.training import Batch, Context, Episode, EpisodeStore


class Episodes(NamedTuple):
    """K episodes for each of a batch's sources, with their (R, T) rewards."""

    batch: Batch
    sequences: Sequences
    rewards: Tensor


class Replay:
    """The latest `capacity` batches. Each stays whole, so a source's episodes stay together."""

    def __init__(self, capacity: int) -> None:
        self._batches, self._store = capacity, EpisodeStore()
        self._shape = (0, 0)  # B and K of the latest batch

    def add(self, episodes: Episodes) -> None:
        self._add(episodes.batch.indices, episodes.sequences, episodes.rewards)

    def draw(self, context: Context) -> Episodes:
        """One of the batches, uniformly."""
        sources, each = self._shape
        rows = min(sources * each, len(self._store))
        start = rows * int(context.rng.integers(len(self._store) // rows))
        drawn = self._store[start : start + rows]
        return _padded(context.batch([episode.source for episode in drawn[::each]]), drawn)

    def state_dict(self) -> dict[str, Any]:
        store = self._store
        return {"shape": self._shape, "capacity": store.capacity, "store": store.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._store = EpisodeStore(state.get("capacity", 1))
        if "kept" in state:  # release 0.1 saved each batch as tensors
            for indices, tokens, lengths, rewards in state["kept"]:
                self._add(indices, Sequences(tokens, lengths), rewards)
        else:
            self._shape = state["shape"]
            self._store.load_state_dict(state["store"])

    def _add(self, indices: np.ndarray, sequences: Sequences, rewards: Tensor) -> None:
        if not self._store:
            self._store = EpisodeStore(self._batches * len(sequences))
        self._shape = len(indices), len(sequences) // len(indices)
        sources = indices.repeat(self._shape[1]).tolist()
        for source, tokens, paid in zip(sources, sequences.tolist(), rewards.tolist(), strict=True):
            self._store.add_episode(source, tokens, paid[: len(tokens)])


def logged_episodes(context: Context, batch: Batch, samples: int) -> Episodes:
    """`samples` of each source's episodes in the run's log. A source with fewer repeats them."""
    assert context.feedback is not None
    drawn = [context.feedback.draw(i, samples, context.rng) for i in batch.indices.tolist()]
    context.charge(sum(map(len, drawn)))
    return _padded(batch, [each for group in drawn for each in islice(cycle(group), samples)])


def _padded(batch: Batch, episodes: Sequence[Episode]) -> Episodes:
    device = batch.caps.device
    sequences = Sequences.from_lists([episode.tokens for episode in episodes], device)
    steps = [reward for episode in episodes for reward in episode.step_rewards]
    return Episodes(batch, sequences, sequences.unpack(torch.tensor(steps, device=device)))
