"""The options and the output of the commands that report scores."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from mtgym.cli import print_json
from mtgym.data import printable
from mtgym.metrics import Bleu, Scores


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    tokenize: str | None = None
    """sacreBLEU's tokenizer for BLEU, such as 13a, intl, zh, char or none. By default the run's, if
    a run is being scored, or else the target language's."""
    lowercase: bool = False
    """Ignore case in BLEU."""
    smooth: Literal["exp", "floor", "add-k", "none"] = "exp"
    """How BLEU treats n-gram orders with no match, as in sacreBLEU."""
    smooth_value: float | None = None
    """The constant for --smooth floor or --smooth add-k. By default 0.1 and 1 respectively."""
    json: bool = False
    """Print the scores as one JSON object."""

    def bleu(self) -> Bleu:
        names = "tokenize", "lowercase", "smooth", "smooth_value"
        return Bleu(**{name: getattr(self, name) for name in names})


def print_score(name: str, score: float, signature: str = "") -> None:
    digits = 2 if signature else 4  # a user's metric may lie between 0 and 1
    print(f"{printable(name):4} {score:6.{digits}f}  {signature}".rstrip())


def print_scores(
    scores: Scores, *, as_json: bool, statistics: dict[str, float] | None = None, **counts: int
) -> None:
    """Print corpus scores and mean statistics. `counts` are further keys of the JSON form."""
    if as_json:
        figures: dict[str, Any] = asdict(scores) | counts
        figures |= {"statistics": statistics} if statistics else {}
        further = (statistics or {}) | figures.pop("further")
        print_json(figures | {name: further[name] for name in further if name not in figures})
        return
    print_score("BLEU", scores.bleu, scores.signature)
    print_score("chrF", scores.chrf, scores.chrf_signature)
    if scores.ter is not None:
        print_score("TER", scores.ter, scores.ter_signature)
    for name, score in scores.further.items():
        if name not in ("bleu", "chrf", "ter"):
            print_score(name, score)
    for name, mean in (statistics or {}).items():
        print_score(name, mean)
    print(f"{scores.sentences:,} sentences, length ratio {scores.length_ratio:.3f}")
