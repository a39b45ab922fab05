"""BLEU (Papineni et al., 2002)."""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
from sacrebleu.metrics import BLEU

from mtgym.errors import MtgymError, unknown_name
from mtgym.metrics.base import FloatArray, Metric, divide

ORDER = 4
_BLOCK = 1024  # sentences counted together, which bounds the memory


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

    def _rows(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> FloatArray:
        rows = np.empty((len(hypotheses), self.width))
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            rows[block] = self._count(hypotheses[block], references[block])
        return rows

    def _count(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> FloatArray:
        from mtgym.metrics.bleu_counts import ALREADY_SPLIT, count, is_plain  # imports numba

        distinct: dict[tuple[str, ...], int] = {}
        groups = [distinct.setdefault(each, len(distinct)) for each in map(tuple, references)]
        bounds = list(accumulate(map(len, distinct), initial=len(hypotheses)))
        texts = [*hypotheses, *chain.from_iterable(distinct)]
        lines = list(map(str.lower, texts)) if self._lowercase else texts
        if self._tokenize != "13a" or not is_plain("".join(lines)):
            lines = [
                line
                if self._tokenize == "13a" and is_plain(line)
                else ALREADY_SPLIT + " ".join(self.words(text))
                for line, text in zip(lines, texts, strict=True)
            ]
        return count(lines, np.array(groups, np.int64), np.array(bounds, np.int64), ORDER)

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
