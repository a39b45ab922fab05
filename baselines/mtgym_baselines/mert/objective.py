"""What tuning optimises: a reward as additive statistics, and its smooth form, the risk."""

from collections.abc import Sequence

import numpy as np

from mtgym.rewards import MetricReward, Reward
from mtgym_baselines.mert.pool import Floats, Pool


class Objective:
    """A metric's corpus score if the reward is a metric, and otherwise the mean reward."""

    def __init__(self, reward: Reward) -> None:
        self._reward = reward
        self._metric = reward.metric if isinstance(reward, MetricReward) else None

    def statistics(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> Floats:
        if self._metric is not None:
            return self._metric.statistics(hypotheses, references, sources=sources)
        rewards = self._reward.score(sources, hypotheses, references)
        return np.stack([rewards, np.ones(len(rewards))], axis=-1)

    def value(self, totals: Floats) -> Floats:
        """(..., W) summed statistics to (...) on the reward's scale, where higher is better."""
        if self._metric is None:
            return totals[..., 0] / totals[..., 1]
        score = self._metric.score(totals) / 100
        return score if self._metric.higher_is_better else 1 - score

    def reranked(self, pool: Pool, weights: Floats) -> float:
        return float(self.value(pool.rerank(weights)))

    def errors(self, pool: Pool, weights: Floats) -> Floats:
        """(N,) what each entry costs the corpus, against the best of its list, times L lists.

        The other lists stay at the entries that `weights` choose. For a mean reward this is just
        the reward that is lost. Sentence BLEU in its place would tune towards short output.
        """
        chosen = pool.statistics[pool.argmax(pool.scores(weights))]
        values = self.value(pool.spread(chosen.sum(axis=0) - chosen) + pool.statistics)
        return len(chosen) * (pool.spread(values[pool.argmax(values)]) - values)


def expected_error(
    weights: Floats, pool: Pool, errors: Floats, temperature: float
) -> tuple[float, Floats]:
    """The risk (Smith and Eisner, 2006), averaged over lists, and its gradient.

        risk = Σₖ qₖ · errorₖ,   qₖ ∝ exp(u · fₖ / T),   u = w / ‖w ∘ s‖

    s is each feature's spread. Without the norm, the scale of w would cancel T.
    """
    norm = np.linalg.norm(weights * pool.scales)
    logits = pool.scores(weights / norm) / temperature
    q = np.exp(logits - pool.spread(logits[pool.argmax(logits)]))
    q /= pool.spread(pool.sum_by_list(q))
    risks = pool.sum_by_list(q * errors)

    by_unit = (q * (errors - pool.spread(risks))) @ pool.features / (temperature * len(risks))
    along_weights = (by_unit @ weights) * weights * pool.scales**2 / norm**2
    return float(risks.mean()), (by_unit - along_weights) / norm
