"""Translation edit rate (Snover et al., 2006)."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import TER

from mtgym.metrics.base import FloatArray, RowByRowMetric, divide


class Ter(RowByRowMetric):
    """A row holds the edits and the mean reference length. Lower is better; 100 is no ceiling."""

    higher_is_better = False
    width = 2

    def __init__(
        self,
        *,
        case_sensitive: bool = False,
        normalized: bool = False,
        no_punct: bool = False,
        asian_support: bool = False,
    ) -> None:
        self._sacrebleu = TER(
            normalized=normalized,
            no_punct=no_punct,
            asian_support=asian_support,
            case_sensitive=case_sensitive,
        )

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        result = self._sacrebleu.sentence_score(hypothesis, references)
        return result.num_edits, result.ref_length

    def score(self, statistics: FloatArray) -> FloatArray:
        edits, length = statistics[..., 0], statistics[..., 1]
        return 100 * np.where(length > 0, divide(edits, length), edits > 0)
