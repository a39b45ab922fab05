"""Methods against each other, where the rest of the report sets them against controls."""

from dataclasses import dataclass
from itertools import combinations

from mtgym.bench.report.analysis import Entry, Section
from mtgym.bench.significance import Estimate, holm, paired_test

MOST_METHODS = 8
"""Beyond this many, only the first is compared with the others."""


@dataclass(frozen=True)
class Pair:
    first: Entry
    second: Entry
    difference: Estimate
    """In the test BLEU of `last`: the first's less the second's."""
    holm: float | None


def pairs_of(section: Section) -> list[Pair]:
    """In the configuration's order. Only rows that were decoded at one width are compared."""
    place = {row.label: number for number, row in enumerate(section.task.rows)}
    methods = sorted(
        (entry for entry in section.entries if entry.row.role == "method" and entry.scored),
        key=lambda entry: place[entry.row.label],
    )
    chosen = [
        pair
        for beam in dict.fromkeys(entry.beam for entry in methods)
        for pair in _paired([entry for entry in methods if entry.beam == beam])
    ]
    tested = [
        (first, second, paired_test(first.scored["last", "bleu"], second.scored["last", "bleu"]))
        for first, second in chosen
    ]
    corrected = iter(holm([each.p for _, _, each in tested if each.p is not None]))
    return [
        Pair(first, second, each, None if each.p is None else next(corrected))
        for first, second, each in tested
    ]


def _paired(methods: list[Entry]) -> list[tuple[Entry, Entry]]:
    if len(methods) <= MOST_METHODS:
        return list(combinations(methods, 2))
    return [(methods[0], other) for other in methods[1:]]
