"""The figures that are reported for a translated corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mtgym.errors import warn
from mtgym.metrics.base import Metric, divide
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.ter import Ter

_MOST_TER_WORDS = 250  # one such sentence can take 15 seconds


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    ter: float | None
    """None if a sentence is too long for it."""
    length_ratio: float
    """Hypothesis tokens over reference tokens, as BLEU's brevity penalty counts them."""
    sentences: int
    signature: str
    """sacreBLEU's signature for `bleu`."""
    chrf_signature: str
    ter_signature: str
    further: dict[str, float] = field(default_factory=dict)
    """The score of each further metric that was asked for, under its name as written."""


@dataclass(frozen=True)
class Evaluation:
    """A split's scores, with the sentences behind them."""

    scores: Scores
    sources: list[str] = field(repr=False)
    hypotheses: list[str] = field(repr=False)
    references: list[tuple[str, ...]] = field(repr=False)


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
    """Score with sacreBLEU's defaults, or with the metrics given. `further` may read `sources`.

    TER and the further metrics follow `bleu` in how they cut words, unless told otherwise.
    """
    bleu, chrf = bleu or Bleu(), chrf or Chrf()
    totals = bleu.corpus_statistics(hypotheses, references)
    if ter is None:
        ter = Ter().adapted(bleu.segmentation)
        ter._checks_spacing &= not bleu._met_unspaced  # one warning will do
    others = {
        name: metric.adapted(bleu.segmentation).corpus_score(
            hypotheses, references, sources=sources
        )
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
    words = max(len(ter._sacrebleu.tokenizer(text).split()) for text in texts)
    if words <= _MOST_TER_WORDS:
        return ter.corpus_score(hypotheses, references)
    warn(
        f"TER is left out: a sentence has {words:,} words, and beyond {_MOST_TER_WORDS} it can "
        "take minutes. To wait for it, ask for it by name, with --metric ter."
    )
    return None
