"""Batches of whole episodes to learn from again, with what each step was paid."""

from collections import deque
from itertools import cycle, islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mtgym.models import Sequences
from mtgym.training import Batch, Context


class Episodes(NamedTuple):
    """K episodes for each of a batch's sources, with their (R, T) rewards."""

    batch: Batch
    sequences: Sequences
    rewards: Tensor


class Replay:
    """The latest `capacity` batches. Each stays whole, so a source's episodes stay together."""

    def __init__(self, capacity: int) -> None:
        self._kept: deque[tuple[Any, ...]] = deque(maxlen=capacity)

    def add(self, episodes: Episodes) -> None:
        batch, played, rewards = episodes
        self._kept.append((batch.indices, played.tokens, played.lengths, rewards, played.observed))

    def draw(self, context: Context) -> Episodes:
        """One of the batches, uniformly."""
        indices, *kept = self._kept[int(context.rng.integers(len(self._kept)))]
        tokens, lengths, rewards, *seen = (x.to(context.device) for x in kept if x is not None)
        return Episodes(context.batch(indices), Sequences(tokens, lengths, *seen), rewards)

    def state_dict(self) -> dict[str, Any]:
        return {"kept": list(self._kept)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._kept.clear()
        self._kept.extend(state["kept"])


def logged_episodes(context: Context, batch: Batch, samples: int) -> Episodes:
    """`samples` of each source's episodes in the run's log. A source with fewer repeats them."""
    assert context.feedback is not None
    drawn = [context.feedback.draw(i, samples, context.rng) for i in batch.indices.tolist()]
    context.charge(sum(map(len, drawn)))
    episodes = [each for group in drawn for each in islice(cycle(group), samples)]
    played = Sequences.from_lists([episode.tokens for episode in episodes], context.device)
    steps = [reward for episode in episodes for reward in episode.step_rewards]
    return Episodes(batch, played, played.unpack(torch.tensor(steps, device=context.device)))
