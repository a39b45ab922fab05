"""SwitchOut (Wang et al., 2018)."""

from dataclasses import dataclass

from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.augmented import AugmentedLikelihood, ordinary_words
from mtgym_baselines.edits import switch_out


@dataclass(kw_only=True)
class SwitchOut(AugmentedLikelihood):
    """The likelihood of pairs with n random words a side, for an n drawn ∝ exp(−n / T).

    For SwitchOut on the source and RAML on the target, give `raml` a `source_temperature`.
    """

    source_temperature: float = 0.4
    """T for the source. 0 leaves it as it is."""
    target_temperature: float = 0.4
    """T for the target. 0 leaves it as it is."""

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
