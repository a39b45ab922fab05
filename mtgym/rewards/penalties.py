"""Costs to subtract from a reward. Words are split as for BLEU."""

from collections.abc import Sequence

import numpy as np

from mtgym.errors import require
from mtgym.metrics import Bleu
from mtgym.metrics.base import FloatArray
from mtgym.metrics.checked_calls import References
from mtgym.rewards.base import Reward


class Length(Reward):
    """The number of words."""

    def __init__(self, *, tokenize: str = "13a") -> None:
        self._words = Bleu(tokenize=tokenize).words

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array([len(self._words(text)) for text in hypotheses], np.float64)


class LengthError(Reward):
    """|words − reference words| / reference words, for the reference that makes it least."""

    def __init__(self, *, tokenize: str = "13a") -> None:
        self._words = Bleu(tokenize=tokenize).words

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array(list(map(self._error, hypotheses, references)))

    def _error(self, hypothesis: str, references: Sequence[str]) -> float:
        length, *wanted = (len(self._words(text)) for text in (hypothesis, *references))
        return min(abs(length - each) / max(each, 1) for each in wanted)


class Repetition(Reward):
    """The share of n-grams that repeat an earlier one, whatever their case."""

    def __init__(self, *, order: int = 2, tokenize: str = "13a") -> None:
        require(order >= 1, f"order must be at least 1, got {order}.")
        self._order, self._words = order, Bleu(tokenize=tokenize, lowercase=True).words

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array([self._share(self._words(text)) for text in hypotheses])

    def _share(self, words: list[str]) -> float:
        ngrams = [tuple(words[i : i + self._order]) for i in range(len(words) - self._order + 1)]
        return 1 - len(set(ngrams)) / len(ngrams) if ngrams else 0.0
