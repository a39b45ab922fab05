"""What an episode is paid."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from mtgym.errors import MtgymError
from mtgym.metrics import Metric
from mtgym.metrics.base import FloatArray

References = Sequence[Sequence[str]]
SentenceFunction = Callable[[str, str, Sequence[str]], float]


class RewardError(MtgymError):
    """A reward raised, or returned something other than a finite number."""


class Reward(ABC):
    """Scores a batch of translations."""

    @abstractmethod
    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        """(N,) one value for each hypothesis, finished or not."""


class MetricReward(Reward):
    """A metric's sentence score in [0, 1]. An error rate pays max(0, 1 − rate)."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        scores = self.metric.sentence_score(self.metric.statistics(hypotheses, references)) / 100
        return np.clip(scores if self.metric.higher_is_better else 1 - scores, 0.0, 1.0)


class FunctionReward(Reward):
    """A user's `(source, hypothesis, references) -> float`."""

    def __init__(self, function: SentenceFunction) -> None:
        self.function = function

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array(list(map(self._score_one, sources, hypotheses, references)))

    def _score_one(self, source: str, hypothesis: str, references: Sequence[str]) -> float:
        sentence = f"source {source!r}, hypothesis {hypothesis!r}"
        try:
            value = float(self.function(source, hypothesis, list(references)))
        except Exception as error:
            raise RewardError(f"The reward raised {error!r} on {sentence}.") from error
        if not np.isfinite(value):
            raise RewardError(f"The reward returned {value} on {sentence}.")
        return value
