"""Translation edit rate (Snover et al., 2006)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from mtgym.metrics.base import FloatArray, References, Texts, WordMetric, divide, row_by_row
from mtgym.metrics.segmentation import AT_SPACES, UNSPACED_LETTER, Segmentation

_BEAM = 25  # sacreBLEU's edit distance is exact for references of fewer words


class Ter(WordMetric):
    """Translation edit rate (Snover et al., 2006): edits per 100 reference words.

    Lower is better, and a score can exceed 100. A row of statistics holds the number of edits and
    the mean reference length.

    For Chinese and Japanese, `normalized` and `asian_support` are on by default, as they must be to
    split them. Other scripts without spaces, which sacreBLEU's TER leaves whole, are split into
    characters first, and the signature then ends in `split:char`.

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
        self._use(Segmentation.of(None))

    def _use(self, segmentation: Segmentation) -> None:
        may_split = False not in self._given and segmentation.tokenize not in AT_SPACES
        asian = may_split and segmentation.asian
        normalized, asian_support = (bool(given or asian) for given in self._given)
        self._sacrebleu = TER(normalized=normalized, asian_support=asian_support, **self._fixed)
        self.segmentation, self._by_characters = segmentation, may_split and not asian
        is_chosen = normalized and asian_support and not segmentation.follows_text
        self._needs_spaces = not (may_split or is_chosen)

    def words(self, text: str) -> list[str]:
        """Split text into the tokens that TER counts."""
        return self._sacrebleu.tokenizer(self._spaced(text)).split()

    def _spaced(self, text: str) -> str:
        return UNSPACED_LETTER.sub(r" \g<0> ", text) if self._by_characters else text

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return row_by_row(self.fitted(references)._row, hypotheses, references)

    def _row(self, hypothesis: str, references: tuple[str, ...]) -> Sequence[float]:
        ter = self._sacrebleu
        own, *wanted = (ter._preprocess_segment(self._spaced(x)) for x in (hypothesis, *references))
        words = ter._extract_reference_info(wanted)["ref_words"]
        return min(_edits(own.split(), each) for each in words), sum(map(len, words)) / len(words)

    def _signature(self, references: References) -> str:
        is_split = any(self._spaced(text) != text for each in references for text in each if text)
        return super()._signature(references) + "|split:char" * is_split

    def score(self, statistics: FloatArray) -> FloatArray:
        edits, length = statistics[..., 0], statistics[..., 1]
        return 100 * np.where(length > 0, divide(edits, length), edits > 0)


def _edits(hypothesis: list[str], reference: list[str]) -> int:
    """Count TER's edits, without the slow search for shifts where none can lower the count.

    A shift costs one edit, and no order of the words mends those that only one side has.
    """
    if len(reference) < _BEAM:
        row = list(range(len(reference) + 1))  # of Levenshtein's table
        for word in hypothesis:
            above, row = row, [row[0] + 1]
            for j, wanted in enumerate(reference):
                row.append(above[j] if word == wanted else 1 + min(above[j], above[j + 1], row[j]))
        shared = (Counter(hypothesis) & Counter(reference)).total()
        if row[-1] <= max(len(hypothesis), len(reference)) - shared + 1:
            return row[-1]
    return translation_edit_rate(hypothesis, reference)[0]
