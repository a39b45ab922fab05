"""The options of the commands that report scores."""

from dataclasses import dataclass
from typing import Literal

from mtgym.metrics import Bleu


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
        return Bleu(
            tokenize=self.tokenize,
            lowercase=self.lowercase,
            smooth=self.smooth,
            smooth_value=self.smooth_value,
        )
