"""Measuring a reward's noise from repeats, and taking the luck out of what was paid."""

from collections.abc import Sequence

_NEGLIGIBLE = 1e-12  # a variance that is only rounding
_ENOUGH_REPEATS = 20


class RewardNoise:
    """Estimates a reward's noise from repeats, and corrects mean rewards for it.

    It is an empirical Bayes estimate under the model

        reward = mean + source's effect + translation's effect + noise

    Half the squared difference between two rewards estimates the variance of all that they do not
    share: the noise for one translation, and its effect too for two translations of one source.
    """

    def __init__(self) -> None:
        self._totals = {name: [0.0, 0] for name in ("reward", "square", "same", "sibling")}

    def observe(self, reward: float, *, same: float | None, sibling: float | None) -> None:
        """Internal: record a reward, with earlier ones of the same translation and source."""
        self._add("reward", reward)
        self._add("square", reward * reward)
        if same is not None:
            self._add("same", (reward - same) ** 2 / 2)
        elif sibling is not None:
            self._add("sibling", (reward - sibling) ** 2 / 2)

    @property
    def mean_reward(self) -> float:
        """The mean of all rewards observed."""
        return self._mean("reward")

    @property
    def variance(self) -> float:
        """The variance of one translation's rewards. It is 0 until one has been repeated."""
        variance = self._mean("same")
        if self._totals["same"][1] < _ENOUGH_REPEATS:
            # One disagreement must not write off every other reward as luck.
            variance = min(variance, self._total_variance / 2)
        return variance if variance > _NEGLIGIBLE else 0.0

    def reliability(self, episodes: int) -> float:
        """Return the factor, from 0 to 1, by which `shrink` scales a translation's advantage.

        Args:
            episodes: The number of rewards observed for that translation.
        """
        if not self.variance:
            return 1.0
        within = self._variance_within_source
        return within / (within + self.variance / episodes)

    def shrink(self, paid: Sequence[tuple[float, int]]) -> list[float]:
        """The posterior mean of each of one source's translations, from its mean reward and count.

        Each moves towards its source's level, and that towards the mean of all, the further the
        fewer rewards stand behind it. Without noise nothing moves.
        """
        if not self.variance:
            return [reward for reward, _ in paid]
        within, overall = self._variance_within_source, self.mean_reward
        between = max(self._total_variance - within - self.variance, _NEGLIGIBLE)
        evidence = [(reward, 1 / (within + self.variance / count)) for reward, count in paid]
        evidence.append((overall, 1 / between))
        level = sum(r * weight for r, weight in evidence) / sum(weight for _, weight in evidence)
        return [level + self.reliability(count) * (reward - level) for reward, count in paid]

    def state_dict(self) -> dict[str, list[float]]:
        """Return the running totals as plain data, for a checkpoint."""
        return {name: list(total) for name, total in self._totals.items()}

    def load_state_dict(self, state: dict[str, list[float]]) -> None:
        """Restore the totals that `state_dict` returned."""
        self._totals = {name: list(total) for name, total in state.items()}

    @property
    def _total_variance(self) -> float:
        return self._mean("square") - self.mean_reward**2

    @property
    def _variance_within_source(self) -> float:
        # The floor keeps translations in order while the noise is still overestimated.
        return max(self._mean("sibling") - self.variance, self.variance / 20)

    def _add(self, name: str, value: float) -> None:
        total = self._totals[name]
        total[0] += value
        total[1] += 1

    def _mean(self, name: str) -> float:
        total, count = self._totals[name]
        return total / count if count else 0.0
