"""Methods against each other, where the rest of the report sets them against controls."""

from dataclasses import dataclass, replace
from itertools import combinations

from mtgym.bench.report.analysis import Entry, Section
from mtgym.bench.results.significance import Estimate, crossed_test, holm

MOST_METHODS = 8
"""Beyond this many, and without a baseline, only the first is compared with the others."""


@dataclass(frozen=True)
class Pair:
    first: Entry
    second: Entry
    difference: Estimate
    """In the test BLEU of `last`: the first's less the second's."""
    holm: float | None = None
    """Corrected across the pairs that see what this one sees."""


def pairs_of(section: Section) -> list[Pair]:
    """In the configuration's order. Only rows that were decoded alike are compared."""
    place = {row.label: number for number, row in enumerate(section.task.rows)}
    methods = sorted(
        (entry for entry in section.entries if entry.row.role == "method" and entry.scored),
        key=lambda entry: place[entry.row.label],
    )
    pairs = [
        Pair(first, second, crossed_test(*(e.scored["last", "bleu"] for e in (first, second))))
        for decoding in dict.fromkeys(entry.decoding for entry in methods)
        for first, second in _paired([e for e in methods if e.decoding == decoding], section)
    ]
    families: dict[frozenset[str], dict[int, float]] = {}
    for number, pair in enumerate(pairs):
        if pair.difference.p is not None:
            given = frozenset([pair.first.given, pair.second.given])
            families.setdefault(given, {})[number] = pair.difference.p
    for family in families.values():
        for number, p in zip(family, holm(list(family.values())), strict=True):
            pairs[number] = replace(pairs[number], holm=p)
    return pairs


def _paired(methods: list[Entry], section: Section) -> list[tuple[Entry, Entry]]:
    if section.baseline:
        baselines = [entry for entry in methods if entry.row.label == section.baseline]
        return [(other, each) for each in baselines for other in methods if other is not each]
    if len(methods) <= MOST_METHODS:
        return list(combinations(methods, 2))
    return [(methods[0], other) for other in methods[1:]]
