"""Which references no episode can write."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mtgym.data.tokenizers.tokenizer import Tokenizer

_SAMPLE = 2000  # sentences, since some tokenizers are slow


@dataclass(frozen=True)
class Reach:
    """Counts of the references that no episode can write.

    A corpus of more than 2,000 sentences is measured on a fixed sample of that size.
    """

    references: int
    """The number of references examined."""
    is_sample: bool
    """Whether only a sample of the sentences was examined."""
    over_cap: int
    """The number of references with more tokens than their length cap."""
    longest: int
    """The tokens of the longest reference."""
    unspellable: int
    """The number of references that change when they are encoded and decoded again."""
    example: tuple[str, str] | None
    """A reference that cannot be spelled, and what the vocabulary makes of it."""

    @classmethod
    def measure(
        cls, tokenizer: Tokenizer, references: Sequence[Sequence[str]], caps: Sequence[int]
    ) -> "Reach":
        """Examine each sentence's references, given each sentence's length cap."""
        sample = sorted(random.Random(0).sample(range(len(caps)), min(len(caps), _SAMPLE)))
        encoded = [
            (text, tokenizer.encode(text), caps[i]) for i in sample for text in references[i]
        ]
        spelled = ((text, tokenizer.decode(ids)) for text, ids, _ in encoded)
        # No metric counts the spaces between words.
        misspelled = [(text, back) for text, back in spelled if text.split() != back.split()]
        return cls(
            references=len(encoded),
            is_sample=len(caps) > _SAMPLE,
            # At the cap an episode is paid without its end token, so that needs no room.
            over_cap=sum(len(ids) > cap for _, ids, cap in encoded),
            longest=max(len(ids) for _, ids, _ in encoded),
            unspellable=len(misspelled),
            example=misspelled[0] if misspelled else None,
        )

    def problems(self) -> Iterator[str]:
        """A message with its remedy for each way in which references are out of reach."""
        if self.over_cap:
            yield (
                f"{self._share(self.over_cap)} exceed the length cap, so no episode can write them "
                f"whole. Raise it with --max-length {self.longest + 1} (max_length in Python)."
            )
        if self.example:
            text, back = self.example
            yield (
                f"{self._share(self.unspellable)} cannot be spelled with this vocabulary: {text!r} "
                f"becomes {back!r}. Start from a model of this language, or learn a vocabulary "
                "that spells everything with --init none --tokenizer subwords."
            )

    def _share(self, count: int) -> str:
        among = f"{self.references:,}{' sampled' * self.is_sample}"
        return f"{100 * count / self.references:.3g}% of the references ({count:,} of {among})"
