"""SwitchOut (Wang et al., 2018)."""

from dataclasses import dataclass

from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.augmented import AugmentedLikelihood, ordinary_words
from mtgym_baselines.edits import switch_out


@dataclass(kw_only=True)
class SwitchOut(AugmentedLikelihood):
    """Maximum likelihood with a few source and target tokens replaced by random words.

    On each side, the number n of replaced tokens is drawn with probability (Wang et al., 2018)

        q(n) ∝ exp(−n / T)

    For SwitchOut on the source and RAML on the target, use `raml --source-temperature`.
    """

    source_temperature: float = 0.4
    """T for the source: higher values replace more tokens. 0 leaves the source unchanged."""
    target_temperature: float = 0.4
    """T for the target: higher values replace more tokens. 0 leaves the target unchanged."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("target_temperature")

    def setup(self, context: Context) -> None:
        super().setup(context)
        self._words = ordinary_words(context.tokenizer, context.tokenizer.vocab_size)

    def pairs(self, context: Context, batch: Batch) -> tuple[Batch, Sequences]:
        targets = [
            switch_out(reference, self._words, self.target_temperature, context.rng)
            for reference in context.references(batch).tolist()
        ]
        return self.switch_sources(context, batch), Sequences.from_lists(targets, context.device)
