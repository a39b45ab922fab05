"""The meter of a run, which under `strict_budget` has a limit and lets repeats go free."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mtgym.envs.meter import Meter
from mtgym.errors import MtgymError
from mtgym.rewards.base import Reward, walk
from mtgym.training.settings import RunSettings


class RunMeter(Meter):
    """Refuses, by raising `MtgymError`, the charge that would pass `limit` and every later one."""

    def __init__(self, limit: float = math.inf) -> None:
        super().__init__()
        self.frees_repeats = False
        self.repeats = 0
        """The episodes that cost nothing, because their translation had been paid for."""
        self.limit, self._asked = limit, 0
        self._paid: set[int] = set()

    @property
    def is_closed(self) -> bool:
        """Whether it has refused a charge."""
        return self._asked > self.limit

    @property
    def used(self) -> float:
        """The episodes paid for, or half of all that were played, so that a converged run ends."""
        return max(self.episodes, (self.episodes + self.repeats) / 2)

    def add(self, episodes: int, reward_calls: int) -> None:
        self._asked = max(self._asked, self.episodes + episodes)
        if self.is_closed:
            raise MtgymError(f"The budget of {self.limit:,} episodes is spent.")
        super().add(episodes, reward_calls)

    def add_translations(
        self,
        sources: Sequence[str],
        hypotheses: Sequence[str],
        references: Sequence[Sequence[str]],
        *,
        rewarded: bool = True,
    ) -> None:
        if not self.frees_repeats:
            super().add_translations(sources, hypotheses, references, rewarded=rewarded)
            return
        new = set(map(_fingerprint, sources, hypotheses, references)) - self._paid
        self.add(len(new), len(new) * rewarded)
        self._paid |= new
        self.repeats += len(hypotheses) - len(new)

    def state_dict(self) -> dict[str, Any]:
        paid = np.array(sorted(self._paid), np.int64)
        return {"repeats": self.repeats, "asked": self._asked, "paid": paid}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.repeats, self._asked = state["repeats"], state["asked"]
        self._paid = set(state["paid"].tolist())


def are_repeats_free(settings: RunSettings, reward: Reward | None) -> bool:
    """Whether the budget is strict, and a repeated translation is sure to be paid as before.

    A user's code may draw random numbers without saying so, so under it every episode costs.
    """
    is_plain = not (settings.env or settings.wrapper) and settings.shaping in (None, "potential")
    if not (settings.strict_budget and is_plain and reward) or ".py:" in settings.reward:
        return False
    kinds = {type(each) for each in walk(reward)}
    return not any(each.is_random for each in walk(reward)) and all(
        kind.state_dict is Reward.state_dict and kind.__module__.startswith("mtgym.")
        for kind in kinds
    )


def _fingerprint(source: str, hypothesis: str, references: Sequence[str]) -> int:
    """A hash of all that a reward reads. Unlike `hash`, it is the same in every process."""
    read = repr((str(source), getattr(source, "columns", None), hypothesis, tuple(references)))
    return int.from_bytes(hashlib.blake2b(read.encode(), digest_size=8).digest(), signed=True)
