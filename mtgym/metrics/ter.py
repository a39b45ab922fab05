"""Translation edit rate (Snover et al., 2006)."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sacrebleu.metrics import TER

from mtgym.metrics.base import FloatArray, RowByRowMetric, divide
from mtgym.metrics.cautions import warn_if_unspaced
from mtgym.metrics.segmentation import Segmentation


class Ter(RowByRowMetric):
    """Translation edit rate (Snover et al., 2006): edits per 100 reference words.

    Lower is better, and a score can exceed 100. A row of statistics holds the number of edits and
    the mean reference length.

    Chinese and Japanese are split only with both `normalized` and `asian_support`. Unless given,
    both are off until an environment or a run adapts them to such a target language.

    Args:
        case_sensitive: Count a difference in case as an edit.
        normalized: Apply sacreBLEU's basic normalisation and tokenisation.
        no_punct: Remove punctuation.
        asian_support: Extend `normalized` and `no_punct` to Chinese and Japanese characters.
    """

    higher_is_better = False
    width = 2

    def __init__(
        self,
        *,
        case_sensitive: bool = False,
        normalized: bool | None = None,
        no_punct: bool = False,
        asian_support: bool | None = None,
    ) -> None:
        self._fixed: dict[str, Any] = {"case_sensitive": case_sensitive, "no_punct": no_punct}
        self._given = normalized, asian_support
        self._use(asian=False)

    def adapted(self, segmentation: Segmentation) -> Self:
        asian = segmentation.asian and False not in self._given
        if asian == self._asian:
            return self
        other = copy(self)
        other._use(asian=asian)
        return other

    def _use(self, *, asian: bool) -> None:
        normalized, asian_support = (bool(given or asian) for given in self._given)
        self._sacrebleu = TER(normalized=normalized, asian_support=asian_support, **self._fixed)
        self._asian, self._checks_spacing = asian, not (normalized and asian_support)

    def _rows(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> FloatArray:
        if self._checks_spacing:
            self._checks_spacing = not warn_if_unspaced("TER", references)
        return super()._rows(hypotheses, references)

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        result = self._sacrebleu.sentence_score(hypothesis, references)
        return result.num_edits, result.ref_length

    def score(self, statistics: FloatArray) -> FloatArray:
        edits, length = statistics[..., 0], statistics[..., 1]
        return 100 * np.where(length > 0, divide(edits, length), edits > 0)
