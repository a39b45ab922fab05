"""Methods against each other, where the rest of the report sets them against controls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mtgym.bench.report.entries import Entry
from mtgym.bench.results.significance import Estimate, crossed_test, holm

_Ranked = TypeVar("_Ranked")


class Pair(NamedTuple):
    """Two methods, and the first's test score less the second's."""

    first: Entry
    second: Entry
    difference: Estimate

    @property
    def ranked(self) -> list[Entry]:
        """The two methods, the better one first."""
        return sorted([self.first, self.second], key=Entry.merit, reverse=True)

    @property
    def chance(self) -> float:
        """The probability that a run of the first beats a run of the second. A tie counts half."""
        signs = np.sign(self.first.answer.scores[:, None] - self.second.answer.scores)
        return float(self.first.task.sign * signs.mean() + 1) / 2


def compare(pairs: Iterable[tuple[Entry, Entry]]) -> list[Pair]:
    """Test the pairs that were decoded alike. Those that see the same are corrected together."""
    families: dict[frozenset[str], list[tuple[Entry, Entry]]] = {}
    for first, second in pairs:
        if first.decoding == second.decoding:
            families.setdefault(frozenset([first.given, second.given]), []).append((first, second))
    return [
        Pair(*pair, test)
        for family in families.values()
        for pair, test in zip(
            family, holm([crossed_test(a.answer, b.answer) for a, b in family]), strict=True
        )
    ]


def letters(ranked: Sequence[_Ranked], differing: Iterable[Iterable[_Ranked]]) -> list[str]:
    """Return a compact letter display (Piepho, 2004): a letter marks a set where no two differ."""
    sets = {frozenset(ranked)}
    for pair in map(frozenset, differing):
        split = {s - {one} if s >= pair else s for s in sets for one in pair}
        sets = {each for each in split if not any(each < other for other in split)}
    ordered = sorted(sets, key=lambda each: sorted(map(ranked.index, each)))
    names = {each: chr(ord("a") + i % 26) + "′" * (i // 26) for i, each in enumerate(ordered)}
    return ["".join(names[each] for each in ordered if one in each) for one in ranked]
