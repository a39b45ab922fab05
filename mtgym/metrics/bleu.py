"""BLEU (Papineni et al., 2002). Its compiled parts load on first use: numba is slow to import."""

from itertools import accumulate, chain

import numpy as np
from sacrebleu.metrics import BLEU

from mtgym.errors import blaming, require_within, unknown_name, warn
from mtgym.metrics.base import FloatArray, References, Texts, WordMetric
from mtgym.metrics.segmentation import AT_SPACES, Segmentation

ORDER = 4
_BLOCK = 1024  # sentences counted together, which bounds the memory
_TOKENISED_LINES = 100  # sacreBLEU's threshold


class Bleu(WordMetric):
    """BLEU (Papineni et al., 2002): n-gram precision with a brevity penalty, from 0 to 100.

    Corpus scores equal `sacrebleu.corpus_bleu`, and sentence scores `sacrebleu.sentence_bleu`.

    Args:
        tokenize: One of sacreBLEU's tokenizers, such as `13a`, `intl`, `zh`, `char` or `none`. By
            default the target language's in an environment or a run, and else `13a`, or what the
            references' script needs if it has no spaces.
        lowercase: Ignore case.
        smooth: The smoothing of n-gram precisions: `exp`, `floor`, `add-k` or `none`.
        smooth_value: The floor for `floor`, or k for `add-k`. The default is sacreBLEU's.

    Attributes:
        given_tokenize (str | None): The `tokenize` argument as it was given.
        segmentation (Segmentation): The word splitting that is in use.
    """

    HYPOTHESIS_LENGTH = 0
    """The column of the statistics that holds the hypothesis's number of tokens."""
    REFERENCE_LENGTH = 1
    """The column that holds the length of the reference closest in length."""
    MATCHES = slice(2, 2 + ORDER)
    """The columns that hold the clipped counts of matching 1-grams to 4-grams."""
    TOTALS = slice(2 + ORDER, 2 + 2 * ORDER)
    """The columns that hold the hypothesis's numbers of 1-grams to 4-grams."""
    width = 2 + 2 * ORDER

    def __init__(
        self,
        *,
        tokenize: str | None = None,
        lowercase: bool = False,
        smooth: str = "exp",
        smooth_value: float | None = None,
    ) -> None:
        if smooth not in BLEU.SMOOTH_DEFAULTS:
            raise unknown_name("smoothing", smooth, BLEU.SMOOTH_DEFAULTS)
        require_within("smooth_value", smooth_value or 0, 0)
        self.given_tokenize, self._lowercase = tokenize, lowercase
        self._smooth, self._given_smooth_value = smooth, smooth_value
        default = BLEU.SMOOTH_DEFAULTS[smooth] or 0.0
        self._smooth_value = default if smooth_value is None else smooth_value
        self._use(Segmentation.of(None, tokenize))

    def _use(self, segmentation: Segmentation) -> None:
        if self.given_tokenize not in (None, segmentation.tokenize) or segmentation.follows_text:
            segmentation = Segmentation.of(None, self.given_tokenize)
        tokenize = segmentation.tokenize
        with blaming(f"Cannot load the tokenizer {tokenize}", ImportError, RuntimeError, OSError):
            self._sacrebleu = BLEU(
                tokenize=tokenize,
                lowercase=self._lowercase,
                smooth_method=self._smooth,
                smooth_value=self._given_smooth_value,
            )
        self.segmentation, self._tokenize = segmentation, tokenize
        self._counts_text_unchanged = tokenize == "13a" and not self._lowercase
        self._needs_spaces = tokenize in AT_SPACES

    def corpus_statistics(
        self, hypotheses: Texts, references: References, *, sources: Texts | None = None
    ) -> FloatArray:
        totals = super().corpus_statistics(hypotheses, references, sources=sources)
        periods = sum(text.rstrip().endswith(" .") for text in hypotheses)
        if periods >= _TOKENISED_LINES and self._tokenize != "none":
            warn(
                f"{_TOKENISED_LINES} or more translations end in a tokenized period (' .'). BLEU "
                "on tokenized text compares with no published score: detokenize it, or, if it is "
                "meant to be so, choose the BLEU tokenizer none."
            )
        too_short = totals[self.MATCHES].any() and not totals[self.TOTALS].all()
        if too_short and self.score(totals) == 0:
            warn(
                f"Corpus BLEU is 0, as in sacreBLEU, because no translation has {ORDER} tokens "
                f"and so there is no {ORDER}-gram to match. For text this short, read chrF."
            )
        return totals

    def words(self, text: str) -> list[str]:
        """Split text into the tokens that BLEU counts."""
        text = (text.lower() if self._lowercase else text).rstrip()
        tokenize = self._sacrebleu.tokenizer
        if self._tokenize == "13a":
            # No rule of 13a looks across a space, and its cache hits on words, not on sentences.
            return " ".join(map(tokenize, text.split(" "))).split()
        return tokenize(text).split()

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return self.fitted(references).count(hypotheses, references)

    def count(self, hypotheses: Texts, references: References) -> FloatArray:
        """Return `rows` under the present tokenizer, whatever the references' script."""
        rows = np.empty((len(hypotheses), self.width))
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            rows[block] = self._count_block(hypotheses[block], references[block])
        return rows

    def _count_block(self, hypotheses: Texts, references: References) -> FloatArray:
        from mtgym.metrics.bleu_counts import count, encode

        distinct: dict[tuple[str, ...], int] = {}
        groups = [distinct.setdefault(each, len(distinct)) for each in map(tuple, references)]
        bounds = list(accumulate(map(len, distinct), initial=len(hypotheses)))
        text = encode(self._lines([*hypotheses, *chain.from_iterable(distinct)]))
        return count(
            np.frombuffer(bytearray(text), np.uint8), np.array(groups), np.array(bounds), ORDER
        )

    def _lines(self, texts: list[str]) -> list[str]:
        """Prepare lines for the counter, with sacreBLEU splitting all but plain 13a text."""
        from mtgym.metrics.bleu_counts import ALREADY_SPLIT, is_plain

        lines = list(map(str.lower, texts)) if self._lowercase else texts
        if self._tokenize == "13a" and is_plain("".join(lines)):
            return lines
        return [
            line
            if self._tokenize == "13a" and is_plain(line)
            else ALREADY_SPLIT + " ".join(self.words(text))
            for line, text in zip(lines, texts, strict=True)
        ]

    def score(self, statistics: FloatArray) -> FloatArray:
        return self._score(statistics, effective_order=False)

    def sentence_score(self, statistics: FloatArray) -> FloatArray:
        """Turn (..., width) statistics of single sentences into (...) sentence BLEU.

        N-gram orders longer than the hypothesis are left out, so that a hypothesis of fewer than
        four tokens can score above 0.
        """
        return self._score(statistics, effective_order=True)

    def _score(self, statistics: FloatArray, *, effective_order: bool) -> FloatArray:
        from mtgym.metrics.bleu_counts import factors

        rows = np.ascontiguousarray(statistics, np.float64).reshape(-1, self.width)
        added = self._smooth_value if self._smooth == "add-k" else 0.0
        floor = {"floor": self._smooth_value, "exp": 1.0}.get(self._smooth, 0.0)
        scale, log_brevity_penalty, product, exponent = factors(
            rows, float(added), float(floor), self._smooth == "exp", effective_order
        ).reshape(4, *statistics.shape[:-1])
        return scale * np.exp(log_brevity_penalty) * product**exponent
