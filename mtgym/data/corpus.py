"""One split of a task, as text."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mtgym.errors import require

SAMPLE_SIZE = 1024

Languages = tuple[str, str]
"""The codes of the source and the target."""
Pair = tuple[str, str]
"""A source and one of its references."""


class Source(str):
    """A source sentence that carries its row of a corpus's `columns`, for rewards to read."""

    columns: Mapping[str, Any]
    """The sentence's value in each column."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """One split of a task: source sentences and their reference translations, as plain text.

    A sentence's position in these lists is its index in environments and batches.
    """

    sources: list[str] = field(repr=False)
    """The sentences to translate."""
    references: list[tuple[str, ...]] = field(repr=False)
    """For each source, its reference translations. Empty tuples if the split has none."""
    origin: str
    """Where it was read from, for messages."""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict, repr=False)
    """Further data by name, such as a draft or a domain: a JSON value for each source, or None."""

    def __post_init__(self) -> None:
        if self.columns:
            sources = [Source(text) for text in self.sources]
            for index, source in enumerate(sources):
                source.columns = {name: values[index] for name, values in self.columns.items()}
            object.__setattr__(self, "sources", sources)

    @classmethod
    def from_pairs(cls, pairs: Iterable[Pair], origin: str) -> "Corpus":
        """Build a corpus from `(source, reference)` pairs, merging those with the same source.

        Args:
            origin: A name for the data, to show in messages.
        """
        references: dict[str, list[str]] = {}
        for source, reference in pairs:
            references.setdefault(source, []).append(reference)
        return cls(list(references), [tuple(each) for each in references.values()], origin)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def has_references(self) -> bool:
        """Whether the split has references, and not only sources."""
        return any(self.references)

    def require_references(self, reader: str, remedy: str = "") -> None:
        """Raise `MtgymError` if the split has no references.

        Args:
            reader: What needs them. It starts the error message.
            remedy: Advice that ends the error message.
        """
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
    def columns_digest(self) -> str | None:
        """A hash of `columns`, which `digest` leaves out. None if there are none."""
        text = json.dumps({name: list(self.columns[name]) for name in sorted(self.columns)})
        return hashlib.sha256(text.encode()).hexdigest() if self.columns else None

    @cached_property
    def pair_hashes(self) -> list[int]:
        """Internal: the sorted hashes of all distinct (source, reference) pairs."""
        pairs = (
            f"{source.strip()}\t{reference.strip()}".encode()
            for source, references in zip(self.sources, self.references, strict=True)
            for reference in references
        )
        return sorted({int.from_bytes(hashlib.sha256(pair).digest()[:6]) for pair in pairs})

    @property
    def sample(self) -> tuple[int, ...]:
        """Internal: up to 1,024 of the smallest `pair_hashes`, to detect overlap of corpora."""
        return tuple(self.pair_hashes[:SAMPLE_SIZE])

    def every_tenth(self) -> "Corpus":
        """Return a corpus of the sentences 0, 10, 20 and so on."""
        columns = {name: values[::10] for name, values in self.columns.items()}
        origin = f"every tenth of {self.origin}"
        return Corpus(self.sources[::10], self.references[::10], origin, columns)
