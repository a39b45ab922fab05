"""GLEU (Wu et al., 2016), a relative of BLEU that suits single sentences."""

import numpy as np

from mtgym.metrics.base import FloatArray, References, Texts, WordMetric, divide, without_missing
from mtgym.metrics.bleu import ORDER, Bleu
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
        owners = np.arange(len(hypotheses)).repeat(list(map(len, references)))
        written = [hypotheses[i] for i in owners.tolist()]
        each_alone = [(text,) for each in references for text in each]
        counts = self._bleu.fitted(references).count(written, each_alone)
        longer = counts[:, [Bleu.HYPOTHESIS_LENGTH, Bleu.REFERENCE_LENGTH]].max(axis=1)
        ngrams = (longer[:, None] - np.arange(ORDER)).clip(min=0).sum(axis=1)
        rows = np.stack([counts[:, Bleu.MATCHES].sum(axis=1), ngrams], axis=1)
        best_first = np.lexsort((-divide(*rows.T), owners))
        return rows[best_first[np.unique(owners, return_index=True)[1]]]

    def score(self, statistics: FloatArray) -> FloatArray:
        return 100 * divide(statistics[..., 0], statistics[..., 1])

    def _signature(self, references: References) -> str:
        """The settings in the form of a sacreBLEU signature. sacreBLEU has no GLEU."""
        counts = {len(each) for each in without_missing(references)}
        settings = f"case:{self._case}|tok:{self._bleu.segmentation.tokenize}"
        return f"nrefs:{counts.pop() if len(counts) == 1 else 'var'}|{settings}"
