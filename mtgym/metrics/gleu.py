"""GLEU (Wu et al., 2016), a relative of BLEU that suits single sentences."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

from mtgym.metrics.base import (
    CACHED_SENTENCES,
    FloatArray,
    References,
    Texts,
    WordMetric,
    divide,
    row_by_row,
    without_missing,
)
from mtgym.metrics.bleu import ORDER, Bleu
from mtgym.metrics.ngrams import count_matches, count_ngrams
from mtgym.metrics.segmentation import Segmentation


class Gleu(WordMetric):
    """GLEU (Wu et al., 2016): the lower of n-gram precision and recall, from 0 to 100.

    N-grams of one to four words are pooled. A row of statistics holds the matches and the longer
    side's number of n-grams, for the best reference.

    Args:
        tokenize: One of sacreBLEU's tokenizers, as for `Bleu`.
        lowercase: Ignore case.
    """

    width = 2

    def __init__(self, *, tokenize: str | None = None, lowercase: bool = False) -> None:
        self._bleu = Bleu(tokenize=tokenize, lowercase=lowercase)
        self._case = "lc" if lowercase else "mixed"
        self._use(self._bleu.segmentation)

    def _use(self, segmentation: Segmentation) -> None:
        self._bleu = self._bleu.adapted(segmentation)
        self.segmentation, self._needs_spaces = self._bleu.segmentation, self._bleu._needs_spaces

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return row_by_row(self.fitted(references)._row, hypotheses, references)

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        ours = self._ngrams(hypothesis)
        rows = [
            (count_matches(ours, theirs), max(ours.total(), theirs.total()))
            for theirs in (_reference_ngrams(self, reference) for reference in references)
        ]
        return max(rows, key=lambda row: row[0] / max(row[1], 1))

    def score(self, statistics: FloatArray) -> FloatArray:
        return 100 * divide(statistics[..., 0], statistics[..., 1])

    def _signature(self, references: References) -> str:
        """The settings in the form of a sacreBLEU signature. sacreBLEU has no GLEU."""
        counts = {len(each) for each in without_missing(references)}
        settings = f"case:{self._case}|tok:{self._bleu.segmentation.tokenize}"
        return f"nrefs:{counts.pop() if len(counts) == 1 else 'var'}|{settings}"

    def _ngrams(self, text: str) -> Counter[Hashable]:
        pooled: Counter[Hashable] = Counter()
        for counts in count_ngrams(self._bleu.words(text), ORDER):
            pooled.update(counts)
        return pooled


@lru_cache(CACHED_SENTENCES)
def _reference_ngrams(gleu: Gleu, reference: str) -> Counter[Hashable]:
    return gleu._ngrams(reference)
