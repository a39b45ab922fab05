"""A bounded memory of past episodes."""

from collections import deque
from typing import Any, NamedTuple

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
        batch, sequences, rewards = episodes
        tensors = (sequences.tokens, sequences.lengths, rewards)
        self._kept.append((batch.indices, *(tensor.cpu() for tensor in tensors)))

    def draw(self, context: Context) -> Episodes:
        """One of the batches, uniformly."""
        indices, *tensors = self._kept[int(context.rng.integers(len(self._kept)))]
        tokens, lengths, rewards = (tensor.to(context.device) for tensor in tensors)
        return Episodes(context.batch(indices), Sequences(tokens, lengths), rewards)

    def state_dict(self) -> dict[str, Any]:
        return {"kept": list(self._kept)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._kept = deque(state["kept"], self._kept.maxlen)
