"""chrF and chrF++ (Popović, 2015 and 2017)."""

import string
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
from sacrebleu.metrics import CHRF

from mtgym.errors import require
from mtgym.metrics.base import (
    CACHED_SENTENCES,
    FloatArray,
    Metric,
    References,
    Texts,
    divide,
    row_by_row,
)
from mtgym.metrics.ngrams import count_matches, count_ngrams

_LARGEST_OPTION = 1000


class Chrf(Metric):
    """chrF (Popović, 2015): the F-score of character n-grams, from 0 to 100.

    Each sentence is scored against its best reference. A row of statistics holds the numbers of
    hypothesis, reference and matching n-grams for each order.

    Args:
        char_order: The longest character n-gram.
        word_order: The longest word n-gram. 2 gives chrF++.
        beta: How many times as much recall counts as precision.
        lowercase: Ignore case.
    """

    def __init__(
        self, *, char_order: int = 6, word_order: int = 0, beta: int = 2, lowercase: bool = False
    ) -> None:
        require(char_order >= 1 and word_order >= 0, "chrF needs char_order ≥ 1, word_order ≥ 0.")
        require(
            max(char_order, word_order, abs(beta)) <= _LARGEST_OPTION,
            f"chrF's orders and beta must be at most {_LARGEST_OPTION}.",
        )
        self._sacrebleu = CHRF(char_order, word_order, beta, lowercase=lowercase)
        self._char_order, self._word_order = char_order, word_order
        self._beta, self._lowercase = beta, lowercase
        self.width = 3 * (char_order + word_order)

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return row_by_row(self._row, hypotheses, references)

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        ours = self._ngrams(hypothesis)
        rows = [
            [
                count
                for a, b in zip(ours, _reference_ngrams(self, reference), strict=True)
                # sacreBLEU ignores an order that the reference is too short for.
                for count in (a.total() if b else 0, b.total(), count_matches(a, b))
            ]
            for reference in references
        ]
        return rows[self.score(np.array(rows)).argmax()] if len(rows) > 1 else rows[0]

    def score(self, statistics: FloatArray) -> FloatArray:
        hypothesis, reference, matches = (statistics[..., i::3] for i in range(3))
        orders = ((hypothesis > 0) & (reference > 0)).sum(axis=-1)
        # cumsum adds in sacreBLEU's order, so that tied references break the same way.
        precision = divide(divide(matches, hypothesis).cumsum(axis=-1)[..., -1], orders)
        recall = divide(divide(matches, reference).cumsum(axis=-1)[..., -1], orders)
        weight = self._beta**2
        return 100 * divide((1 + weight) * precision * recall, weight * precision + recall)

    def _ngrams(self, text: str) -> list[Counter[Hashable]]:
        words = (text.lower() if self._lowercase else text).split()
        ngrams = count_ngrams("".join(words), self._char_order)
        if self._word_order:
            parts = [part for word in words for part in _detach_punctuation(word)]
            ngrams += count_ngrams(parts, self._word_order)
        return ngrams


@lru_cache(CACHED_SENTENCES // 8)  # character n-grams take more room than word n-grams
def _reference_ngrams(chrf: Chrf, reference: str) -> list[Counter[Hashable]]:
    return chrf._ngrams(reference)


def _detach_punctuation(word: str) -> tuple[str, ...]:
    """chrF++ splits off one mark, from the end if it can."""
    if len(word) > 1 and word[-1] in string.punctuation:
        return word[:-1], word[-1]
    if len(word) > 1 and word[0] in string.punctuation:
        return word[0], word[1:]
    return (word,)
