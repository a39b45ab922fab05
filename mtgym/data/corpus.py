"""One split of a task, as text."""

from dataclasses import dataclass, field

Languages = tuple[str, str]
"""The codes of the source and the target."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sources with their untouched references. A sentence's position here is its index."""

    sources: list[str] = field(repr=False)
    references: list[tuple[str, ...]] = field(repr=False)
    origin: str
    """Where it was read from, for messages."""

    def __len__(self) -> int:
        return len(self.sources)

    def every_tenth(self) -> "Corpus":
        return Corpus(self.sources[::10], self.references[::10], f"every tenth of {self.origin}")
