"""Storing each distinct outcome of a test sentence once, however many runs share it."""

from collections.abc import Hashable, Iterable
from typing import Any


class Outcomes:
    """Numbers each sentence's outcomes as they are met. An outcome has a value in each column."""

    def __init__(self, sentences: int) -> None:
        self._known: list[dict[tuple[Any, ...], int]] = [{} for _ in range(sentences)]

    def number(self, *columns: Iterable[Hashable]) -> list[int]:
        """Return the number of one outcome of each sentence."""
        pairs = zip(self._known, zip(*columns, strict=True), strict=True)
        return [known.setdefault(outcome, len(known)) for known, outcome in pairs]

    def column(self, place: int) -> list[list[Any]]:
        """Return, for each sentence, this column's value in each of its outcomes."""
        return [[outcome[place] for outcome in known] for known in self._known]
