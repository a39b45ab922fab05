"""What a run has spent, and how far through its budget that takes it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from mtgym.envs.meter import Meter
from mtgym.errors import warn


@dataclass
class Spent:
    """How much of each budget unit a run has used."""

    steps: int = 0
    """The number of updates."""
    episodes: int = 0
    """The number of target sequences played, scored or trained on."""
    reward_calls: int = 0
    """The number of times that a translation, or with shaping a step, was rewarded."""
    seconds: float = 0.0
    """The CPU seconds spent in updates, without evaluation."""


class Budget:
    """Spending is what the meter counted, or what the method declares if that is more.

    A method can add to `context.spent` by hand. Taking the larger of the two counts means that
    it can never lower its spending, and that nothing is counted twice.

    Args:
        ranks_factor: The whole batch over this rank's share of it.
    """

    def __init__(self, unit: str, amount: float, ranks_factor: float = 1.0) -> None:
        self._unit, self._amount, self._ranks_factor = unit, amount, ranks_factor
        self.meter = Meter()
        self._progress_as_update_began: float | None = None
        self.set(Spent())

    def set(self, spent: Spent) -> None:
        """Between updates: what all the ranks together have spent."""
        self.meter.episodes, self.meter.reward_calls = spent.episodes, spent.reward_calls
        self._declared, self._episodes_before_update = replace(spent), spent.episodes

    @property
    def spent(self) -> Spent:
        declared, meter = self._declared, self.meter
        return replace(
            declared,
            episodes=max(declared.episodes, meter.episodes),
            reward_calls=max(declared.reward_calls, meter.reward_calls),
        )

    @property
    def progress(self) -> float:
        spent = getattr(self.spent, self._unit)
        if self._unit == "episodes":
            # Until the update ends, the other ranks are taken to spend as much on each source.
            spent += (spent - self._episodes_before_update) * (self._ranks_factor - 1)
        return min(spent / self._amount, 1.0)

    @property
    def schedule_progress(self) -> float:
        """The progress as this update began, or else the last update would have a rate of 0.

        Outside `updating`, as when a program calls `method.update` itself, it is `progress`.
        """
        began = self._progress_as_update_began
        return self.progress if began is None else began

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Count the block as one step, with its CPU time."""
        self._progress_as_update_began, started = self.progress, time.process_time()
        try:
            yield
        finally:
            self._progress_as_update_began = None
        self.declare(steps=1, seconds=time.process_time() - started)

    def declare(self, **amounts: float) -> None:
        for unit, amount in amounts.items():
            if amount < 0:
                warn(f"A method cannot take {unit} back from context.spent, so they stay counted.")
            else:
                setattr(self._declared, unit, getattr(self._declared, unit) + amount)

    @contextmanager
    def declaring(self) -> Iterator[None]:
        """What the meter counts in this block, the method is known not to add by hand."""
        before = replace(self.meter)
        yield
        self.declare(
            episodes=self.meter.episodes - before.episodes,
            reward_calls=self.meter.reward_calls - before.reward_calls,
        )

    def view(self) -> Spent:
        """What is spent now. Raising one of its fields declares the difference."""
        view = _DeclaringSpent(**vars(self.spent))
        object.__setattr__(view, "_budget", self)
        return view


class _DeclaringSpent(Spent):
    __slots__ = ("_budget",)  # kept out of vars()
    _budget: Budget

    def __setattr__(self, unit: str, value: Any) -> None:
        if hasattr(self, "_budget"):
            self._budget.declare(**{unit: value - getattr(self, unit)})
        super().__setattr__(unit, value)
