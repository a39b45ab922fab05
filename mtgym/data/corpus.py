"""One split of a task, as text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

Languages = tuple[str, str]
"""The codes of the source and the target."""
Pair = tuple[str, str]
"""A source and one of its references."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sources with their untouched references. A sentence's position here is its index."""

    sources: list[str] = field(repr=False)
    references: list[tuple[str, ...]] = field(repr=False)
    origin: str
    """Where it was read from, for messages."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[Pair], origin: str) -> "Corpus":
        """Pairs with the same source become that source's several references."""
        references: dict[str, list[str]] = {}
        for source, reference in pairs:
            references.setdefault(source, []).append(reference)
        return cls(list(references), [tuple(each) for each in references.values()], origin)

    def __len__(self) -> int:
        return len(self.sources)

    def every_tenth(self) -> "Corpus":
        return Corpus(self.sources[::10], self.references[::10], f"every tenth of {self.origin}")
