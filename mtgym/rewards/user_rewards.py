"""Rewards that users write: a function for one sentence, one for many, or a class."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mtgym.metrics.base import FloatArray
from mtgym.metrics.checked_calls import References, checked_batch
from mtgym.metrics.mean import one_by_one
from mtgym.rewards.base import DerivedReward, Feedback, Reward

SentenceFunction = Callable[[str, str, Sequence[str]], float]
BatchFunction = Callable[[list[str], list[str], list[list[str]]], Any]
_Sentence = tuple[str, str, tuple[str, ...]]


class FunctionReward(Reward):
    """A user's `(source, hypothesis, references) -> float`."""

    def __init__(self, function: SentenceFunction) -> None:
        self.function = function

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return one_by_one("reward", self.function, sources, hypotheses, references)


class BatchReward(Reward):
    """A user's function over lists. It meets each distinct sentence of a batch once."""

    def __init__(self, function: BatchFunction, *, needs_references: bool = False) -> None:
        self.function, self.needs_references = function, needs_references
        self._ahead: dict[_Sentence, float] = {}

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        sentences = _sentences(sources, hypotheses, references)
        fresh = self._compute([each for each in sentences if each not in self._ahead])
        return np.array([fresh[each] if each in fresh else self._ahead[each] for each in sentences])

    @contextmanager
    def scored_ahead(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Iterator[None]:
        """Score these in one call now, and answer from memory within the block."""
        self._ahead = self._compute(_sentences(sources, hypotheses, references))
        try:
            yield
        finally:
            self._ahead = {}

    def _compute(self, sentences: list[_Sentence]) -> dict[_Sentence, float]:
        distinct = list(dict.fromkeys(sentences))
        if not distinct:
            return {}
        role = "reward" if distinct[0][2] else "reward, given no reference,"
        values = checked_batch(role, self._call, *zip(*distinct, strict=True))
        return dict(zip(distinct, values.tolist(), strict=True))

    def _call(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Any:
        return self.function(list(sources), list(hypotheses), list(map(list, references)))


def batched(function: BatchFunction) -> Reward:
    """Make a reward from a function that scores many sentences in one call.

    It also works as a decorator. Duplicates within a batch are scored only once.

    Args:
        function: Takes the lists `(sources, hypotheses, references)`, and returns a number for each
            sentence as a list, an array or a tensor.
    """
    return BatchReward(function)


class CheckedReward(DerivedReward):
    """A user's subclass, with even its `score` checked."""

    def __init__(self, reward: Reward) -> None:
        self.children = (reward,)

    def feedback(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Feedback:
        return self.children[0].feedback(sources, hypotheses, references)


def _sentences(
    sources: Sequence[str], hypotheses: Sequence[str], references: References
) -> list[_Sentence]:
    return list(zip(sources, hypotheses, map(tuple, references), strict=True))
