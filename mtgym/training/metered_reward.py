"""The run's reward as a method may call it: every hypothesis that it scores is counted."""

from mtgym.envs.meter import Meter
from mtgym.metrics.base import FloatArray, Metric, References, Texts
from mtgym.rewards.base import DerivedReward, Feedback, MetricReward, Reward


def metered(reward: Reward, meter: Meter) -> Reward:
    """Wrap a reward. A `MetricReward` stays one, for methods that tune on corpus statistics."""
    if isinstance(reward, MetricReward):
        return _MeteredMetricReward(reward, meter)
    return _MeteredReward(reward, meter)


class _MeteredReward(DerivedReward):
    def __init__(self, reward: Reward, meter: Meter) -> None:
        self.children, self._meter = (reward,), meter
        self.is_random, self.needs_references = reward.is_random, reward.needs_references

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        self._meter.add_translations(sources, hypotheses, references)
        return self.children[0].feedback(sources, hypotheses, references)


class _MeteredMetricReward(_MeteredReward, MetricReward):
    def __init__(self, reward: MetricReward, meter: Meter) -> None:
        super().__init__(reward, meter)
        self.metric = _MeteredMetric(reward.metric, meter)


class _MeteredMetric(Metric):
    def __init__(self, metric: Metric, meter: Meter) -> None:
        self._metric, self._meter, self.width = metric, meter, metric.width
        self.higher_is_better = metric.higher_is_better

    def statistics(
        self, hypotheses: Texts, references: References, *, sources: Texts | None = None
    ) -> FloatArray:
        self._meter.add_translations(sources or [""] * len(hypotheses), hypotheses, references)
        return self._metric.statistics(hypotheses, references, sources=sources)

    def score(self, statistics: FloatArray) -> FloatArray:
        return self._metric.score(statistics)

    def sentence_score(self, statistics: FloatArray) -> FloatArray:
        return self._metric.sentence_score(statistics)
