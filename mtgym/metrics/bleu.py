"""BLEU (Papineni et al., 2002)."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
from sacrebleu.metrics import BLEU

from mtgym.errors import MtgymError, unknown_name
from mtgym.metrics.base import CACHED_SENTENCES, FloatArray, Metric, divide
from mtgym.metrics.ngrams import count_matches, count_ngrams

ORDER = 4


class Bleu(Metric):
    """Corpus scores equal `sacrebleu.corpus_bleu`, and sentence scores `sentence_bleu`.

    Args:
        tokenize: One of sacreBLEU's tokenizers: `13a`, `intl`, `zh`, `char`, `none`, ...
        smooth: `exp`, `floor`, `add-k` or `none`.
        smooth_value: The floor, or k. The default is sacreBLEU's.
    """

    HYPOTHESIS_LENGTH = 0
    REFERENCE_LENGTH = 1
    MATCHES = slice(2, 2 + ORDER)
    TOTALS = slice(2 + ORDER, 2 + 2 * ORDER)
    width = 2 + 2 * ORDER

    def __init__(
        self,
        *,
        tokenize: str = "13a",
        lowercase: bool = False,
        smooth: str = "exp",
        smooth_value: float | None = None,
    ) -> None:
        if tokenize not in BLEU.TOKENIZERS:
            raise unknown_name("BLEU tokenizer", tokenize, BLEU.TOKENIZERS)
        if smooth not in BLEU.SMOOTH_DEFAULTS:
            raise unknown_name("smoothing", smooth, BLEU.SMOOTH_DEFAULTS)
        if smooth_value is not None and not smooth_value >= 0:
            raise MtgymError(f"smooth_value must not be negative, got {smooth_value}.")
        try:
            self._sacrebleu = BLEU(
                tokenize=tokenize,
                lowercase=lowercase,
                smooth_method=smooth,
                smooth_value=smooth_value,
            )
        except (ImportError, RuntimeError, OSError) as error:
            raise MtgymError(f"Cannot load the tokenizer {tokenize}: {error}") from error
        self._tokenize, self._lowercase, self._smooth = tokenize, lowercase, smooth
        default = BLEU.SMOOTH_DEFAULTS[smooth] or 0.0
        self._smooth_value = default if smooth_value is None else smooth_value

    def words(self, text: str) -> list[str]:
        """The tokens that BLEU counts."""
        text = (text.lower() if self._lowercase else text).rstrip()
        tokenize = self._sacrebleu.tokenizer
        if self._tokenize == "13a":
            # No rule of 13a looks across a space, and its cache hits on words, not on sentences.
            return " ".join(map(tokenize, text.split(" "))).split()
        return tokenize(text).split()

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        words = self.words(hypothesis)
        length = len(words)
        reference_lengths, reference_ngrams = _describe_references(self, references)
        closest = min(reference_lengths, key=lambda other: (abs(other - length), other))
        matches = map(count_matches, count_ngrams(words, ORDER), reference_ngrams)
        return [length, closest, *matches, *(max(length - n, 0) for n in range(ORDER))]

    def score(self, statistics: FloatArray) -> FloatArray:
        return self._score(statistics, effective_order=False)

    def sentence_score(self, statistics: FloatArray) -> FloatArray:
        """Orders longer than the hypothesis are left out, where a corpus score would be 0."""
        return self._score(statistics, effective_order=True)

    def _score(self, statistics: FloatArray, *, effective_order: bool) -> FloatArray:
        matches, totals = statistics[..., self.MATCHES], statistics[..., self.TOTALS]
        any_match = matches.any(axis=-1)
        if self._smooth == "add-k":
            added = self._smooth_value * (np.arange(ORDER) > 0)
            matches, totals = matches + added, totals + added
        elif self._smooth == "floor":
            matches = np.where(matches == 0, self._smooth_value, matches)
        elif self._smooth == "exp":
            matches = np.where(matches == 0, 0.5 ** np.cumsum(matches == 0, axis=-1), matches)

        counted = (totals > 0) | (not effective_order)
        precisions = np.where(counted, divide(matches, totals), 1.0)
        mean_precision = precisions.prod(axis=-1) ** (1 / np.maximum(counted.sum(axis=-1), 1))
        shortfall = divide(
            statistics[..., self.REFERENCE_LENGTH], statistics[..., self.HYPOTHESIS_LENGTH]
        )
        brevity_penalty = np.exp(np.minimum(1 - shortfall, 0))
        return 100 * any_match * brevity_penalty * mean_precision


@lru_cache(CACHED_SENTENCES)
def _describe_references(
    bleu: Bleu, references: tuple[str, ...]
) -> tuple[list[int], list[Counter[Hashable]]]:
    """Their lengths, and each n-gram's highest count in any of them."""
    tokenized = [bleu.words(reference) for reference in references]
    most = count_ngrams(tokenized[0], ORDER)
    for words in tokenized[1:]:
        most = [a | b for a, b in zip(most, count_ngrams(words, ORDER), strict=True)]
    return [len(words) for words in tokenized], most
