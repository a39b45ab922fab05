"""Methods against each other, where the rest of the report sets them against controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from mtgym.bench.report.analysis import Entry, Section
from mtgym.bench.results.significance import ALPHA, Estimate, crossed_test, holm

MOST_METHODS = 8
"""Beyond this many, and without a baseline, only the first is compared with the others."""


@dataclass(frozen=True)
class Pair:
    """Two methods, compared by the test BLEU of their last checkpoints."""

    first: Entry
    second: Entry
    difference: Estimate
    """The first's less the second's: in BLEU, or on a leaderboard in the share of the gap."""
    holm: float | None
    """The p-value, corrected across the pairs that were compared together."""

    @property
    def labels(self) -> tuple[str, str]:
        return self.first.label, self.second.label

    @property
    def differs(self) -> bool:
        return self.holm is not None and self.holm < ALPHA


def compare(
    pairs: Sequence[tuple[Entry, Entry]], tests: Sequence[Estimate] | None = None
) -> list[Pair]:
    """Compare pairs as one family, by these tests or else by their BLEU."""
    tests = tests or [crossed_test(*(e.scored["last", "bleu"] for e in pair)) for pair in pairs]
    found = zip(pairs, tests, holm([test.p for test in tests]), strict=True)
    return [Pair(first, second, test, p) for (first, second), test, p in found]


def pairs_of(section: Section) -> list[Pair]:
    """Compare the methods that were decoded alike. Pairs that see the same form a family."""
    place = {row.label: number for number, row in enumerate(section.task.rows)}
    methods = sorted(
        (entry for entry in section.compared if entry.row.role == "method" and entry.scored),
        key=lambda entry: place[entry.row.label],
    )
    pairs = [
        pair
        for decoding in dict.fromkeys(entry.decoding for entry in methods)
        for pair in _paired([e for e in methods if e.decoding == decoding], section)
    ]
    families: dict[frozenset[str], list[tuple[Entry, Entry]]] = {}
    for pair in pairs:
        families.setdefault(frozenset(entry.given for entry in pair), []).append(pair)
    found = {(p.first, p.second): p for family in families.values() for p in compare(family)}
    return [found[pair] for pair in pairs if all(section.shows(entry.row) for entry in pair)]


def _paired(methods: list[Entry], section: Section) -> list[tuple[Entry, Entry]]:
    if section.baseline:
        baselines = [entry for entry in methods if entry.row.label == section.baseline]
        return [(other, each) for each in baselines for other in methods if other is not each]
    if len(methods) <= MOST_METHODS:
        return list(combinations(methods, 2))
    return [(methods[0], other) for other in methods[1:]]
