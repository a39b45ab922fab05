"""A metric is a row of statistics for each sentence, and a formula over summed rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mtgym.errors import MtgymError

FloatArray = NDArray[np.float64]

CACHED_SENTENCES = 4096


class Metric(ABC):
    """References are given as `[sentence][reference]`, the transpose of sacreBLEU's order."""

    higher_is_better: ClassVar[bool] = True
    width: int
    """The number of statistics in a row."""
    _sacrebleu: Any

    @abstractmethod
    def _rows(
        self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> FloatArray: ...

    @abstractmethod
    def score(self, statistics: FloatArray) -> FloatArray:
        """(..., width) summed statistics to (...) scores, on sacreBLEU's scale of 100."""

    def sentence_score(self, statistics: FloatArray) -> FloatArray:
        """The same, for rows that each describe a single sentence."""
        return self.score(statistics)

    def statistics(
        self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> FloatArray:
        """(N, width) for N hypotheses and each one's references."""
        if len(hypotheses) != len(references):
            raise MtgymError(
                f"Got {len(hypotheses)} hypotheses and references for {len(references)} "
                "sentences. Give references as [sentence][reference]."
            )
        if any(map(isinstance, [hypotheses, *references], repeat(str))) or not all(references):
            raise MtgymError("Give a list of hypotheses, and a non-empty list of references each.")
        return self._rows(hypotheses, references)

    def corpus_score(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        return float(self.score(self.statistics(hypotheses, references).sum(axis=0)))

    def signature(self, references: Sequence[Sequence[str]]) -> str:
        """sacreBLEU's signature for a corpus score against these references."""
        counts = {len(each) for each in references}
        described = copy(self._sacrebleu)
        described.num_refs = counts.pop() if len(counts) == 1 else -1  # -1 prints as "var"
        return str(described.get_signature())


class RowByRowMetric(Metric):
    """Counts one sentence at a time."""

    @abstractmethod
    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]: ...

    def _rows(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> FloatArray:
        pairs = list(zip(hypotheses, map(tuple, references), strict=True))
        rows = {pair: self._row(*pair) for pair in set(pairs)}  # samples often repeat
        return np.array([rows[pair] for pair in pairs], dtype=np.float64).reshape(-1, self.width)


def divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """The quotient, or 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
