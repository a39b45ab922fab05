"""Costs to subtract from a reward. Words are split as for BLEU."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from mtgym.errors import require
from mtgym.metrics import Bleu, Segmentation
from mtgym.metrics.base import FloatArray, References, Texts, without_missing
from mtgym.rewards.base import Reward


class _WordCost(Reward):
    def __init__(self, *, tokenize: str | None = None) -> None:
        self._bleu = Bleu(tokenize=tokenize)

    def adapt_to(self, segmentation: Segmentation) -> None:
        self._bleu = self._bleu.adapted(segmentation)

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        split = self._bleu.fitted(references).words
        rows = zip(hypotheses, without_missing(references), strict=True)
        return np.array([self._cost(split(text), map(split, each)) for text, each in rows], float)

    @abstractmethod
    def _cost(self, words: list[str], references: Iterable[list[str]]) -> float: ...


class Length(_WordCost):
    """The number of words."""

    def _cost(self, words: list[str], references: Iterable[list[str]]) -> float:
        return len(words)


class LengthError(_WordCost):
    """|words − reference words| / reference words, for the reference that makes it least."""

    needs_references = True

    def _cost(self, words: list[str], references: Iterable[list[str]]) -> float:
        return min(abs(len(words) - len(each)) / max(len(each), 1) for each in references)


class Repetition(_WordCost):
    """The share of n-grams that repeat an earlier one, whatever their case."""

    def __init__(self, *, order: int = 2, tokenize: str | None = None) -> None:
        require(order >= 1, f"order must be at least 1, got {order}.")
        self._order, self._bleu = order, Bleu(tokenize=tokenize, lowercase=True)

    def _cost(self, words: list[str], references: Iterable[list[str]]) -> float:
        ngrams = [tuple(words[i : i + self._order]) for i in range(len(words) - self._order + 1)]
        return 1 - len(set(ngrams)) / len(ngrams) if ngrams else 0.0
