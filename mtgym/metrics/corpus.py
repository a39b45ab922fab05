"""The figures that are reported for a translated corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mtgym.errors import warn
from mtgym.metrics.base import Metric, divide
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.ter import Ter

_MOST_TER_WORDS = 250  # one such sentence can take 15 seconds


@dataclass(frozen=True)
class Scores:
    """The corpus-level scores of a set of translations."""

    bleu: float
    """Corpus BLEU, from 0 to 100."""
    chrf: float
    """Corpus chrF, from 0 to 100."""
    ter: float | None
    """Corpus TER, where lower is better.

    None if a sentence has more than 250 words, which is slow, unless `ter` is a further metric.
    """
    length_ratio: float
    """Hypothesis tokens over reference tokens, as BLEU's brevity penalty counts them."""
    sentences: int
    """The number of sentences scored."""
    signature: str
    """sacreBLEU's signature for `bleu`: a record of the settings behind the score."""
    chrf_signature: str
    """sacreBLEU's signature for `chrf`."""
    ter_signature: str
    """sacreBLEU's signature for `ter`."""
    further: dict[str, float] = field(default_factory=dict)
    """The score of each further metric that was asked for, under its name as written."""


@dataclass(frozen=True)
class Evaluation:
    """The scores of a model or policy on a split, with the sentences that were scored."""

    scores: Scores
    """The corpus-level scores."""
    sources: list[str] = field(repr=False)
    """The split's source sentences, in order."""
    hypotheses: list[str] = field(repr=False)
    """The translation of each source."""
    references: list[tuple[str, ...]] = field(repr=False)
    """The references of each source."""
    statistics: dict[str, float] = field(default_factory=dict)
    """The mean of each number that the environment reports of an episode, such as its latency."""
    infos: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The last `info` of each episode, if the split was played in an environment."""


def score_corpus(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    *,
    bleu: Bleu | None = None,
    chrf: Chrf | None = None,
    ter: Ter | None = None,
    further: Mapping[str, Metric] | None = None,
    sources: Sequence[str] | None = None,
) -> Scores:
    """Score translations with BLEU, chrF, TER and any further metrics.

    The default TER and the further metrics split words as `bleu` does, unless their own options say
    otherwise.

    Args:
        hypotheses: One translation for each sentence.
        references: For each sentence, its references.
        bleu: BLEU with options of your own, in place of sacreBLEU's defaults.
        chrf: The same for chrF.
        ter: The same for TER.
        further: More metrics by name, to report in `Scores.further`.
        sources: The source sentences, for further metrics that read them.
    """
    bleu, chrf = bleu or Bleu(), chrf or Chrf()
    totals = bleu.corpus_statistics(hypotheses, references)
    segmentation = bleu.segmentation.fitted(references)
    ter = (ter or Ter().adapted(segmentation)).fitted(references)
    others = {
        name: metric.adapted(segmentation).corpus_score(hypotheses, references, sources=sources)
        for name, metric in (further or {}).items()
    }
    return Scores(
        bleu=float(bleu.score(totals)),
        chrf=chrf.corpus_score(hypotheses, references),
        ter=others["ter"] if "ter" in others else _quick_ter(ter, hypotheses, references),
        length_ratio=float(divide(totals[Bleu.HYPOTHESIS_LENGTH], totals[Bleu.REFERENCE_LENGTH])),
        sentences=len(hypotheses),
        signature=bleu.signature(references),
        chrf_signature=chrf.signature(references),
        ter_signature=ter.signature(references),
        further=others,
    )


def _quick_ter(
    ter: Ter, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
) -> float | None:
    texts = [*hypotheses, *(text for each in references for text in each if text)]
    words = max(len(ter.words(text)) for text in texts)
    if words <= _MOST_TER_WORDS:
        return ter.corpus_score(hypotheses, references)
    warn(
        f"TER is left out: a sentence has {words:,} words, and beyond {_MOST_TER_WORDS} it can "
        "take minutes. To wait for it, ask for it by name, with --metric ter."
    )
    return None
