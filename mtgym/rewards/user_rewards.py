"""Rewards that users write: a function for one sentence, one for many, or a class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.checked_calls import checked_batch
from mtgym.metrics.mean import one_by_one
from mtgym.rewards.base import Reward
from mtgym.rewards.columns import with_columns

SentenceFunction = Callable[..., float]
"""Takes `(source, hypothesis, references)`, and any of the task's columns by name."""


class FunctionReward(Reward):
    """A user's `(source, hypothesis, references) -> float`."""

    def __init__(self, function: SentenceFunction) -> None:
        self.function = function

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        function = with_columns(self.function, sources)
        return one_by_one("reward", function, sources, hypotheses, references)


class BatchReward(Reward):
    """A user's function over lists. It meets each distinct sentence of a batch once."""

    def __init__(self, function: Callable[..., Any], *, needs_references: bool = False) -> None:
        self.function, self.needs_references = function, needs_references

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        rows = (id(getattr(each, "columns", None)) for each in sources)  # equal texts may differ
        sentences = list(zip(sources, hypotheses, map(tuple, references), rows, strict=True))
        distinct = list(dict.fromkeys(sentences))
        if not distinct:
            return np.zeros(0)
        role = "reward" if distinct[0][2] else "reward, given no reference,"
        texts, written, wanted, _ = map(list, zip(*distinct, strict=True))
        function = with_columns(self.function, sources)
        values = checked_batch(role, function, texts, written, list(map(list, wanted)))
        found = dict(zip(distinct, values.tolist(), strict=True))
        return np.array([found[each] for each in sentences])


def batched(function: Callable[..., Any]) -> Reward:
    """Make a reward from a function that scores many sentences in one call.

    It also works as a decorator. Duplicates within a batch are scored only once, so to
    compare a source's samples, subclass `Reward`.

    Args:
        function: Takes the lists `(sources, hypotheses, references)`, and returns a number for each
            sentence as a list, an array or a tensor. It gets any of the task's columns that it
            names as lists too.
    """
    return BatchReward(function)
