"""Metrics that give each sentence a number, and a corpus the mean of these."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from mtgym.metrics.base import FloatArray, Metric, References, Texts, divide
from mtgym.metrics.checked_calls import checked_batch, checked_value
from mtgym.metrics.segmentation import Segmentation


class MeanMetric(Metric):
    """The mean of a value for each sentence, on its own scale. A row holds the value and 1."""

    width = 2
    needs_references = False
    trained_on: tuple[Any, ...] = ()
    """What its model was trained on, if it has one that says so."""

    def __init__(self, values: Callable[..., Any], *, higher_is_better: bool = True) -> None:
        """`values(sources, hypotheses, references)` returns a number for each sentence."""
        self.values, self.higher_is_better = values, higher_is_better

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        values = checked_batch("metric", self.values, sources, hypotheses, references)
        return np.stack([values, np.ones(len(values))], axis=-1)

    def score(self, statistics: FloatArray) -> FloatArray:
        return divide(statistics[..., 0], statistics[..., 1])


class RewardMean(MeanMetric):
    """The mean of a reward, whose state stays as it was."""

    def __init__(self, reward: Any, *, higher_is_better: bool) -> None:
        super().__init__(lambda *texts: reward.preview(*texts).scores)
        self._reward, self.higher_is_better = reward, higher_is_better

    def adapted(self, segmentation: Segmentation) -> Self:
        self._reward.adapt_to(segmentation)
        return self


def one_by_one(
    role: str,
    function: Callable[..., Any],
    sources: Texts,
    hypotheses: Texts,
    references: References,
) -> FloatArray:
    """(N,) what a user's `function(source, hypothesis, references)` returns for each sentence."""
    values = []
    for source, text, each in zip(sources, hypotheses, references, strict=True):
        named = role if len(each) else f"{role}, given no reference,"
        call = partial(function, source, text, list(each))
        values.append(checked_value(named, call, source, text))
    return np.array(values)
