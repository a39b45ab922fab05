"""One split of a task, as text."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from mtgym.errors import require

SAMPLE_SIZE = 1024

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

    @property
    def has_references(self) -> bool:
        """False for a split of sources alone, each of which has an empty tuple."""
        return any(self.references)

    def require_references(self, reader: str, remedy: str = "") -> None:
        require(
            self.has_references,
            f"{reader} needs references, but {self.origin} has only sources. {remedy}".strip(),
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the sentences in their order, whatever file they came from."""
        digest = hashlib.sha256()
        for row in zip(self.sources, self.references, strict=True):
            digest.update(json.dumps(row).encode())
        return digest.hexdigest()

    @cached_property
    def pair_hashes(self) -> list[int]:
        """A hash of each source with each of its references, in ascending order."""
        pairs = (
            f"{source.strip()}\t{reference.strip()}".encode()
            for source, references in zip(self.sources, self.references, strict=True)
            for reference in references
        )
        return sorted({int.from_bytes(hashlib.sha256(pair).digest()[:6]) for pair in pairs})

    @property
    def sample(self) -> tuple[int, ...]:
        """The smallest hashes, which recognise the corpus and parts of it in another."""
        return tuple(self.pair_hashes[:SAMPLE_SIZE])

    def every_tenth(self) -> "Corpus":
        return Corpus(self.sources[::10], self.references[::10], f"every tenth of {self.origin}")
