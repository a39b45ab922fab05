"""chrF and chrF++ (Popović, 2015 and 2017)."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from mtgym.errors import require_within
from mtgym.metrics.base import FloatArray, Metric, References, Texts, divide, row_by_row

_LARGEST_OPTION = 1000
_HIGHEST_COMPILED_ORDER = 8
_LONGEST_COMPILED_LINE = 2000  # characters, since the time grows with their square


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
        require_within("char_order", char_order, 1, _LARGEST_OPTION)
        require_within("word_order", word_order, 0, _LARGEST_OPTION)
        require_within("beta", abs(beta), 0, _LARGEST_OPTION)
        self._sacrebleu = CHRF(char_order, word_order, beta, lowercase=lowercase)
        self.width = 3 * (char_order + word_order)

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        chrf, counts = self._sacrebleu, list(map(len, references))
        owners = np.arange(len(counts)).repeat(counts)
        texts = [*(hypotheses[i] for i in owners.tolist()), *chain.from_iterable(references)]
        lines = ["".join(chrf._preprocess_segment(text).split()) for text in texts]
        fits = 0 < max(map(len, lines), default=0) <= _LONGEST_COMPILED_LINE and all(counts)
        if chrf.word_order or chrf.char_order > _HIGHEST_COMPILED_ORDER or not fits:
            return row_by_row(self._row, hypotheses, references)
        rows = _compiled_rows(lines, chrf.char_order)
        best_first = np.lexsort((-self.score(rows), owners))
        return rows[best_first[np.cumsum(counts) - counts]]

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        # sacreBLEU's public methods give the score, but not the counts behind it.
        chrf = self._sacrebleu
        hypothesis = chrf._preprocess_segment(hypothesis)
        return chrf._compute_segment_statistics(hypothesis, _reference_ngrams(chrf, references))

    def score(self, statistics: FloatArray) -> FloatArray:
        hypothesis, reference, matches = (statistics[..., i::3] for i in range(3))
        orders = ((hypothesis > 0) & (reference > 0)).sum(axis=-1)
        # cumsum adds in sacreBLEU's order, so that the scores agree to the last bit.
        precision = divide(divide(matches, hypothesis).cumsum(axis=-1)[..., -1], orders)
        recall = divide(divide(matches, reference).cumsum(axis=-1)[..., -1], orders)
        weight = self._sacrebleu.beta**2
        return 100 * divide((1 + weight) * precision * recall, weight * precision + recall)


def _compiled_rows(lines: list[str], order: int) -> FloatArray:
    """Count as BLEU does, with characters for words. N hypotheses precede their N references."""
    from mtgym.metrics.bleu_counts import match

    codes = np.frombuffer("".join(lines).encode("utf-32-le", "surrogatepass"), np.uint32)
    starts, size = np.cumsum([0, *map(len, lines)]), len(lines) // 2
    characters = np.unique(codes, return_inverse=True)[1]
    rows = match(characters, starts, np.arange(size), np.arange(size, 2 * size + 1), order)
    wanted = np.maximum(rows[:, 1:2] - np.arange(order), 0)
    written = rows[:, 2 + order :] * (wanted > 0)  # as in sacreBLEU
    return np.stack([written, wanted, rows[:, 2 : 2 + order]], axis=-1).reshape(size, -1)


@lru_cache(512)
def _reference_ngrams(chrf: CHRF, references: tuple[str, ...]) -> Any:
    return chrf._extract_reference_info(list(map(chrf._preprocess_segment, references)))
