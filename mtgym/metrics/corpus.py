"""The figures that are reported for a translated corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mtgym.errors import require
from mtgym.metrics.base import divide
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.ter import Ter


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    ter: float
    length_ratio: float
    """Hypothesis tokens over reference tokens, as BLEU's brevity penalty counts them."""
    sentences: int
    signature: str
    """sacreBLEU's signature for `bleu`."""
    chrf_signature: str
    ter_signature: str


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
) -> Scores:
    """Score with sacreBLEU's defaults, or with the metrics given."""
    require(len(hypotheses) > 0, "There is no sentence to score.")
    bleu, chrf, ter = bleu or Bleu(), chrf or Chrf(), ter or Ter()
    totals = bleu.statistics(hypotheses, references).sum(axis=0)
    return Scores(
        bleu=float(bleu.score(totals)),
        chrf=chrf.corpus_score(hypotheses, references),
        ter=ter.corpus_score(hypotheses, references),
        length_ratio=float(divide(totals[Bleu.HYPOTHESIS_LENGTH], totals[Bleu.REFERENCE_LENGTH])),
        sentences=len(hypotheses),
        signature=bleu.signature(references),
        chrf_signature=chrf.signature(references),
        ter_signature=ter.signature(references),
    )
