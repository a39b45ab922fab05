"""GLEU (Wu et al., 2016), a relative of BLEU that suits single sentences."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

from mtgym.metrics.base import CACHED_SENTENCES, FloatArray, RowByRowMetric, divide
from mtgym.metrics.bleu import ORDER, Bleu
from mtgym.metrics.ngrams import count_matches, count_ngrams


class Gleu(RowByRowMetric):
    """The lower of precision and recall, over all n-grams of up to four words.

    A row holds the matches and the longer side's number of n-grams, for the best reference.
    Words are split as for `Bleu`.
    """

    width = 2

    def __init__(self, *, tokenize: str = "13a", lowercase: bool = False) -> None:
        self._words = Bleu(tokenize=tokenize, lowercase=lowercase).words
        self._settings = f"case:{'lc' if lowercase else 'mixed'}|tok:{tokenize}"

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        ours = self._ngrams(hypothesis)
        rows = [
            (count_matches(ours, theirs), max(ours.total(), theirs.total()))
            for theirs in (_reference_ngrams(self, reference) for reference in references)
        ]
        return max(rows, key=lambda row: row[0] / max(row[1], 1))

    def score(self, statistics: FloatArray) -> FloatArray:
        return 100 * divide(statistics[..., 0], statistics[..., 1])

    def signature(self, references: Sequence[Sequence[str]]) -> str:
        """In sacreBLEU's form, although sacreBLEU has no GLEU."""
        counts = {len(each) for each in references}
        return f"nrefs:{counts.pop() if len(counts) == 1 else 'var'}|{self._settings}"

    def _ngrams(self, text: str) -> Counter[Hashable]:
        pooled: Counter[Hashable] = Counter()
        for counts in count_ngrams(self._words(text), ORDER):
            pooled.update(counts)
        return pooled


@lru_cache(CACHED_SENTENCES)
def _reference_ngrams(gleu: Gleu, reference: str) -> Counter[Hashable]:
    return gleu._ngrams(reference)
