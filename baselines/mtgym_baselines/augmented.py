"""What `raml` and `switchout` share: the likelihood of randomly edited pairs."""

from dataclasses import dataclass, replace
from typing import ClassVar

from mtgym.data import Tokenizer
from mtgym.models import Sequences, TableDecoder
from mtgym.training import Batch, Context, usual_rate
from mtgym_baselines.edits import switch_out
from mtgym_baselines.mle import MaximumLikelihood


def ordinary_words(tokenizer: Tokenizer, size: int) -> list[int]:
    """The ids below `size` that are no special token."""
    special = {tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id, tokenizer.unk_id}
    if size == tokenizer.vocab_size:  # a masked target has no likelihood
        special.update((~tokenizer.action_mask() | tokenizer.end_mask).nonzero()[0].tolist())
    return [word for word in range(size) if word not in special]


@dataclass(kw_only=True)
class AugmentedLikelihood(MaximumLikelihood):
    """Maximum likelihood with defaults for a warm start, and SwitchOut on the sources."""

    default_episodes: ClassVar[int] = 19_200  # 150 updates

    lr: float = usual_rate(6e-4)
    """The peak learning rate. The default suits a trained model; from random weights use 3e-3."""
    source_temperature: float = 0.0
    """Replace n random source tokens with random words (SwitchOut), where n is drawn in proportion
    to exp(−n / this value). 0 leaves the source unchanged."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("source_temperature")

    def setup(self, context: Context) -> None:
        self._source_words = ordinary_words(context.tokenizer, context.tokenizer.source_vocab_size)

    def switch_sources(self, context: Context, batch: Batch) -> Batch:
        # A table has no rows for any source but its own.
        if self.source_temperature == 0 or isinstance(context.decoder, TableDecoder):
            return batch
        switched = [
            switch_out(source, self._source_words, self.source_temperature, context.rng)
            for source in batch.sources.tolist()
        ]
        return replace(batch, sources=Sequences.from_lists(switched, context.device))
