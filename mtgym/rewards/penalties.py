"""Costs to subtract from a reward. Words are split as for BLEU."""

from collections.abc import Sequence

import numpy as np

from mtgym.errors import require
from mtgym.metrics import Bleu, Segmentation
from mtgym.metrics.base import FloatArray, without_missing
from mtgym.metrics.checked_calls import References
from mtgym.rewards.base import Reward


class _WordCost(Reward):
    def __init__(self, *, tokenize: str | None = None) -> None:
        self._bleu = Bleu(tokenize=tokenize)

    def adapt_to(self, segmentation: Segmentation) -> None:
        self._bleu = self._bleu.adapted(segmentation)

    def _words(self, texts: Sequence[str], references: References) -> list[list[str]]:
        return list(map(self._bleu.fitted(references).words, texts))


class Length(_WordCost):
    """The number of words."""

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array(list(map(len, self._words(hypotheses, references))), np.float64)


class LengthError(_WordCost):
    """|words − reference words| / reference words, for the reference that makes it least."""

    needs_references = True

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        lengths = map(len, self._words(hypotheses, references))
        words = self._bleu.fitted(references).words
        wanted = ([len(words(text)) for text in each] for each in without_missing(references))
        return np.array(list(map(self._error, lengths, wanted)))

    def _error(self, length: int, wanted: list[int]) -> float:
        return min(abs(length - each) / max(each, 1) for each in wanted)


class Repetition(_WordCost):
    """The share of n-grams that repeat an earlier one, whatever their case."""

    def __init__(self, *, order: int = 2, tokenize: str | None = None) -> None:
        require(order >= 1, f"order must be at least 1, got {order}.")
        self._order, self._bleu = order, Bleu(tokenize=tokenize, lowercase=True)

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return np.array(list(map(self._share, self._words(hypotheses, references))))

    def _share(self, words: list[str]) -> float:
        ngrams = [tuple(words[i : i + self._order]) for i in range(len(words) - self._order + 1)]
        return 1 - len(set(ngrams)) / len(ngrams) if ngrams else 0.0
