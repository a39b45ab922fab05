"""What a run has spent, and how far through its budget that takes it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mtgym.errors import MtgymError
from mtgym.training.run_meter import RunMeter


@dataclass(frozen=True)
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
    """A run's spending. Its meter is the one count of episodes and reward calls.

    Args:
        ranks_factor: The whole batch over this rank's share of it.
        is_strict: Whether the meter refuses to pass a budget in episodes.
    """

    def __init__(
        self, unit: str, amount: float, ranks_factor: float = 1.0, *, is_strict: bool = False
    ) -> None:
        self._unit, self._amount, self._ranks_factor = unit, amount, ranks_factor
        self.meter = RunMeter(amount if is_strict and unit == "episodes" else math.inf)
        self._progress_as_update_began: float | None = None
        self.set(Spent())

    def set(self, spent: Spent) -> None:
        """Set what all the ranks together have spent. Call it between updates."""
        self.meter.episodes, self.meter.reward_calls = spent.episodes, spent.reward_calls
        self._steps, self._seconds = spent.steps, spent.seconds
        self._episodes_before_update = spent.episodes

    @property
    def spent(self) -> Spent:
        return Spent(self._steps, self.meter.episodes, self.meter.reward_calls, self._seconds)

    @property
    def progress(self) -> float:
        spent = getattr(self.spent, self._unit)
        if self._unit == "episodes":
            # Until the update ends, the other ranks are taken to spend as much on each source.
            others = (spent - self._episodes_before_update) * (self._ranks_factor - 1)
            spent = self.meter.used + others
        return 1.0 if self.meter.is_closed else min(spent / self._amount, 1.0)

    @property
    def schedule_progress(self) -> float:
        """The progress as this update began, or else the last update would have a rate of 0.

        Outside `updating`, as when a program calls `method.update` itself, it is `progress`.
        """
        began = self._progress_as_update_began
        return self.progress if began is None else began

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Count the block as one step, with its CPU time. A refused charge ends it early."""
        self._progress_as_update_began, started = self.progress, time.process_time()
        try:
            yield
        except MtgymError:
            if not self.meter.is_closed:
                raise
        finally:
            self._progress_as_update_began = None
        self._steps += 1
        self._seconds += time.process_time() - started
