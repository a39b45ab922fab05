"""The control for any method: rewards that have nothing to do with the translation."""

from typing import Any

import numpy as np

from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.rewards.base import Feedback, Reward
from mtgym.rewards.imperfect import RandomReward

_POOL = 1024
_STREAM = 2  # sets these draws apart from the environment's and from a noisy reward's


class Shuffled(RandomReward):
    """Pays each episode what another earned, drawn from the latest 1,024 of earlier updates.

    The episodes of one call would not do: they may share a source or a length, and so give away
    what that earns. Only the first update, which has nothing earlier, draws from its own.
    """

    def __init__(self, reward: Reward) -> None:
        super().__init__(reward)
        self._pool: list[float] = []
        self._pending: list[float] = []

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        return Feedback(self.draw(super().feedback(sources, hypotheses, references).scores))

    def draw(self, earned: FloatArray) -> FloatArray:
        """Take in what some episodes earned, and return what they are paid in its place."""
        self._pending = (self._pending + earned.tolist())[-max(_POOL, len(earned)) :]
        return self._generator.choice(self._pool or self._pending, len(earned))

    def reset(self, seed: int) -> None:
        self.children[0].reset(seed)
        self._generator = np.random.default_rng([seed, _STREAM])
        self._pool, self._pending = [], []

    def settle(self) -> None:
        super().settle()
        self._pool, self._pending = (self._pool + self._pending)[-_POOL:], []

    def state_dict(self) -> dict[str, Any]:
        earned = {"pool": np.array(self._pool), "pending": np.array(self._pending)}
        return super().state_dict() | earned

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._pool, self._pending = state["pool"].tolist(), state["pending"].tolist()
