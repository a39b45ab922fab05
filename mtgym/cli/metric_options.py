"""The options of the commands that report scores."""

from dataclasses import dataclass
from typing import Literal

from mtgym.metrics import Bleu


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    tokenize: str | None = None
    """sacreBLEU's tokenizer for BLEU: 13a, intl, zh, char, none, ... By default the run's, or the
    target language's."""
    lowercase: bool = False
    """Ignore case in BLEU."""
    smooth: Literal["exp", "floor", "add-k", "none"] = "exp"
    """BLEU's smoothing."""
    smooth_value: float | None = None
    """The floor, or k."""
    json: bool = False
    """Print one JSON object."""

    def bleu(self) -> Bleu:
        return Bleu(
            tokenize=self.tokenize,
            lowercase=self.lowercase,
            smooth=self.smooth,
            smooth_value=self.smooth_value,
        )
