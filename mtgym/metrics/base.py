"""A metric is a row of statistics for each sentence, and a formula over summed rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mtgym.errors import MtgymError, require, warn
from mtgym.metrics.segmentation import Segmentation, unspaced_script

FloatArray = NDArray[np.float64]
Texts = Sequence[str]
References = Sequence[Texts]


class Metric(ABC):
    """The base class of metrics: statistics for each sentence, and a score of their sum.

    Call `corpus_score` to score translations. To write a metric, set `width` and define `rows` and
    `score`. References are indexed as `[sentence][reference]`, the transpose of sacreBLEU's order.
    """

    higher_is_better: bool = True
    """False for an error rate such as TER."""
    needs_references: bool = True
    """Whether every sentence must have a reference."""
    width: int
    """The number of statistics in a row."""
    _sacrebleu: Any = None

    def rows(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        """Compute (N, width) statistics for N sentences, such that rows can be added up.

        Define this in a subclass, and call `statistics`, which checks the input. If the caller gave
        no sources, each source is None.
        """
        raise MtgymError(
            f"{type(self).__name__} must define rows(sources, hypotheses, references)."
        )

    @abstractmethod
    def score(self, statistics: FloatArray) -> FloatArray:
        """Turn (..., width) summed statistics into (...) corpus scores.

        Scores are on sacreBLEU's scale of 100, except that a metric which averages a number for
        each sentence keeps that number's scale.
        """

    def sentence_score(self, statistics: FloatArray) -> FloatArray:
        """Turn (..., width) statistics of single sentences into (...) sentence scores.

        By default this is the same as `score`.
        """
        return self.score(statistics)

    def adapted(self, segmentation: Segmentation) -> Self:
        """Return this metric, or a copy that splits words as `segmentation` says.

        Options that were given to the constructor take precedence.
        """
        return self

    def statistics(
        self, hypotheses: Texts, references: References, *, sources: Texts | None = None
    ) -> FloatArray:
        """Return (N, width) statistics, a row for each of N hypotheses.

        Args:
            references: For each hypothesis, its references. One that is blank or None is ignored.
            sources: The source sentences, for a metric that reads them.
        """
        if len(hypotheses) != len(references):
            raise MtgymError(
                f"Got {len(hypotheses)} hypotheses and references for {len(references)} "
                "sentences. Give references as [sentence][reference]."
            )
        lacks_references = self.needs_references and not all(
            each is not None and len(each) for each in references
        )
        if any(map(isinstance, [hypotheses, *references], repeat(str))) or lacks_references:
            raise MtgymError("Give a list of hypotheses, and a non-empty list of references each.")
        require(
            all(map(isinstance, hypotheses, repeat(str))),
            "Each hypothesis must be a string. Give an empty one for a missing translation.",
        )
        references = without_missing(references)
        name, count = type(self).__name__, len(hypotheses)
        given: Sequence[Any] = [None] * count if sources is None else sources
        require(len(given) == count, f"Got {count} hypotheses and {len(given)} sources.")
        require(hasattr(self, "width"), f"{name} must set width, the number of its statistics.")
        hint = " It was given no sources (--source)." if sources is None else ""
        try:
            rows = np.asarray(self.rows(given, hypotheses, references), np.float64)
        except MtgymError as error:
            raise type(error)(f"{error}{hint}") from error
        except (MemoryError, Warning):  # not the metric's fault
            raise
        except (Exception, SystemExit) as error:
            raise MtgymError(f"The metric {name} raised {error!r}.{hint}") from error
        require(
            not count or (rows.shape == (count, self.width) and bool(np.isfinite(rows).all())),
            f"{name}.rows must return finite numbers of the shape {count, self.width}. "
            f"Its result has the shape {rows.shape}.",
        )
        return rows.reshape(count, self.width)

    def corpus_score(
        self, hypotheses: Texts, references: References, *, sources: Texts | None = None
    ) -> float:
        """Return one score for all the hypotheses. The arguments are as for `statistics`."""
        return float(self.score(self.corpus_statistics(hypotheses, references, sources=sources)))

    def corpus_statistics(
        self, hypotheses: Texts, references: References, *, sources: Texts | None = None
    ) -> FloatArray:
        """Return (width,) `statistics` summed over a corpus, which must not be empty."""
        require(len(hypotheses) > 0, "There is no sentence to score.")
        return self.statistics(hypotheses, references, sources=sources).sum(axis=0)

    def signature(self, references: References) -> str:
        """Return sacreBLEU's record of the settings behind a score, or `""` if there is none."""
        if self._sacrebleu is None:
            return ""
        counts = {len(each) for each in without_missing(references)}
        described = copy(self._sacrebleu)
        described.num_refs = counts.pop() if len(counts) == 1 else -1  # -1 prints as "var"
        return str(described.get_signature())


class WordMetric(Metric):
    """A metric that counts words, and so depends on how the target language is split."""

    segmentation: Segmentation
    _needs_spaces: bool

    @abstractmethod
    def _use(self, segmentation: Segmentation) -> None:
        """Set up the splitting, and `_needs_spaces`. The constructor's options take precedence."""

    def adapted(self, segmentation: Segmentation) -> Self:
        if vars(segmentation) == vars(self.segmentation):
            return self
        other = copy(self)
        other._use(segmentation)
        return other

    def fitted(self, references: References) -> Self:
        """Return the metric to score these references with, by their script if need be."""
        if not (self._needs_spaces and unspaced_script(references)):
            return self
        fitted = self.adapted(self.segmentation.fitted(references))
        if fitted._needs_spaces:
            warn(
                "The references are written without spaces, but the tokenizer that was asked for, "
                "or stored with the run, takes whole phrases for words. The usual choice is zh or "
                "char, with --tokenize in scoring or --bleu-tokenize in a new run."
            )
        return fitted

    def signature(self, references: References) -> str:
        return self.fitted(references)._signature(references)

    _signature = Metric.signature


def row_by_row(
    row: Callable[[str, tuple[str, ...]], Sequence[float]],
    hypotheses: Texts,
    references: References,
) -> FloatArray:
    """`row(hypothesis, references)` for each sentence, computed once for those that repeat."""
    pairs = list(zip(hypotheses, map(tuple, references), strict=True))
    rows = {pair: row(*pair) for pair in set(pairs)}
    return np.array([rows[pair] for pair in pairs], dtype=np.float64)


def without_missing(references: Sequence[Sequence[Any]]) -> Sequence[Sequence[str]]:
    """Drop references that are blank or None: a length of 0 would cancel the brevity penalty."""
    with suppress(TypeError):
        if all(map(str.strip, chain.from_iterable(references))):
            return references
    for text in chain.from_iterable(references):
        require(
            text is None or isinstance(text, str),
            f"A reference must be a string, or None if it is missing. Got {text!r}.",
        )
    present = (tuple(text for text in each if text and text.strip()) for each in references)
    return [kept or ("",) * bool(len(each)) for kept, each in zip(present, references, strict=True)]


def divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """The quotient, or 0 where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
