"""Feedback as people give it: noisy, coarse, by comparison, withheld, or unrelated.

None of these passes on its inner reward's parts, which would give the clean score away.
"""

from typing import Any

import numpy as np

from mtgym.errors import require
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.rewards.base import DerivedReward, Feedback, Reward

_STREAM = 1  # sets these draws apart from the environment's, which have the same seed
_SHUFFLING_STREAM = 2  # and these from a noisy reward's
_POOL = 1024


class RandomReward(DerivedReward):
    is_random = True

    def __init__(self, reward: Reward) -> None:
        super().__init__(reward)
        self._generator = np.random.default_rng()

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._generator = np.random.default_rng([seed, _STREAM])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"generator": self._generator.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._generator.bit_generator.state = state["generator"]


class Noisy(RandomReward):
    """Adds fresh Gaussian noise. The sum is not clipped, so that its mean is the clean score."""

    def __init__(self, reward: Reward, *, std: float = 0.1) -> None:
        require(std >= 0, f"std must not be negative, got {std}.")
        super().__init__(reward)
        self._std = std

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        clean = super().feedback(sources, hypotheses, references).scores
        return Feedback(self._generator.normal(clean, self._std))


class Withheld(RandomReward):
    """Pays a constant for a random share of the episodes, and marks them in a part.

    The draw ignores the hypothesis, so the expected gradient is only scaled, by 1 − share.
    """

    def __init__(self, reward: Reward, *, share: float = 0.5, pay: float = 0.0) -> None:
        require(0 <= share <= 1, f"share must be from 0 to 1, got {share}.")
        super().__init__(reward)
        self._share, self._pay = share, pay

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        withheld = self._generator.random(len(hypotheses)) < self._share
        rated = np.flatnonzero(~withheld).tolist()
        scores = np.full(len(hypotheses), self._pay, np.float64)
        sentences: Any = ([each[i] for i in rated] for each in (sources, hypotheses, references))
        scores[rated] = super().feedback(*sentences).scores
        return Feedback(scores, {"withheld": withheld.astype(np.float64)})


class Compared(RandomReward):
    """Pays each episode the share of its source's other episodes that it is preferred to.

    Every two of them get one verdict, which is wrong with probability `flip`. A tie counts half.
    """

    needs_groups = True

    def __init__(self, reward: Reward, *, flip: float = 0.0) -> None:
        require(0 <= flip <= 1, f"flip must be from 0 to 1, got {flip}.")
        super().__init__(reward)
        self._flip = flip

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        groups: dict[tuple[str, ...], list[int]] = {}
        for place, (source, wanted) in enumerate(zip(sources, references, strict=True)):
            groups.setdefault((source, *wanted), []).append(place)
        require(
            not groups or len(groups) < len(sources),
            "compared(...) needs several episodes of a source at once, and was given each alone. "
            "Use a method that samples them together, such as rloo, with --samples 2 or more.",
        )
        clean = super().feedback(sources, hypotheses, references).scores
        shares = np.empty(len(clean))
        for places in groups.values():
            verdicts = np.triu(np.sign(clean[places, None] - clean[places]))  # 1: the row wins
            verdicts[self._generator.random(verdicts.shape) < self._flip] *= -1
            lead = verdicts.sum(axis=1) - verdicts.sum(axis=0)
            shares[places] = (1 + lead / max(len(places) - 1, 1)) / 2
        return Feedback(shares)


class Stars(DerivedReward):
    """Rounds to the nearest of `levels` evenly spaced values from 0 to 1."""

    def __init__(self, reward: Reward, *, levels: int = 5) -> None:
        require(levels >= 2, f"levels must be at least 2, got {levels}.")
        super().__init__(reward)
        self._gaps = levels - 1

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        clean = super().feedback(sources, hypotheses, references).scores
        return Feedback(np.floor(clean.clip(0, 1) * self._gaps + 0.5) / self._gaps)


class Shuffled(RandomReward):
    """A control that pays each episode what another earned, among the 1,024 before this update.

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
        self._generator = np.random.default_rng([seed, _SHUFFLING_STREAM])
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
