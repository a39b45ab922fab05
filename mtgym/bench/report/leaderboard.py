"""Ranking methods on each task and across tasks, by the share of the gap that they close.

A share is (method − warm start) / (skyline − warm start), in test BLEU. The overall share is the
mean over the tasks, which count as given: the intervals cover seeds and sentences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mtgym.bench.report.analysis import CONTROLS, Entry, Section
from mtgym.bench.results import control_decoding
from mtgym.bench.results.significance import (
    ALPHA,
    Estimate,
    Scored,
    contrast,
    crossed_test,
    holm,
    mean_over_tasks,
)

OVERALL = "overall"
_BLEU = "last", "bleu"


@dataclass(frozen=True)
class Duel:
    """Two methods of one group, on one task or overall."""

    first: str
    second: str
    difference: Estimate
    """In the share of the gap."""
    holm: float | None
    """Corrected across all the pairs of the group."""
    chance: float
    """That a run of the first scores higher than a run of the second, as a mean over tasks."""

    @property
    def differs(self) -> bool:
        return self.holm is not None and self.holm < ALPHA


class Leaderboard:
    """Each task's first test set under one decoding. A scope is a task's label, or `OVERALL`."""

    def __init__(self, sections: Sequence[Section], left_out: Sequence[str] = ()) -> None:
        self.left_out = left_out
        """The tasks whose skyline is not clearly above their warm start."""
        self.decoding, self.sections = sections[0].decoding, {s.task.label: s for s in sections}
        self.entries = {label: _finished(section) for label, section in self.sections.items()}
        self.scopes = {label: [label] for label in self.entries}
        if len(sections) > 1:
            self.scopes[OVERALL] = list(self.entries)
        self.summary = list(self.scopes)[-1]
        """The scope that orders the rows."""
        groups: dict[str, dict[str, None]] = {}
        every = [entry for entries in self.entries.values() for entry in entries.values()]
        for entry in every:
            is_mixed = len({each.given for each in every if each.group == entry.group}) > 1
            name = entry.group + f": {entry.given}" * (is_mixed and entry.group != CONTROLS)
            groups.setdefault(name, {})[entry.label] = None
        self.groups = {name: sorted(rows, key=self._order) for name, rows in groups.items()}
        self.duels = {
            (scope, group): self._duels(scope, rows)
            for scope in self.scopes
            for group, rows in self.groups.items()
        }

    def share(self, scope: str, label: str, over: str | None = None) -> Estimate | None:
        """Of the gap, above the warm start or another row. None if a task lacks either."""
        tasks = [self.entries[task] for task in self.scopes[scope]]
        if any({label, over or label} - entries.keys() for entries in tasks):
            return None
        return mean_over_tasks([_share(entries, label, over) for entries in tasks])

    def letters(self, scope: str, group: str) -> dict[str, str]:
        """Two methods differ exactly if they share no letter."""
        duels = [duel for duel in self.duels[scope, group] if duel.holm is not None]
        labels = {label for duel in duels for label in (duel.first, duel.second)}
        ranked = sorted(labels, key=lambda label: self._order(label, scope))
        return letters(ranked, [(each.first, each.second) for each in duels if each.differs])

    def _order(self, label: str, scope: str | None = None) -> tuple[float, ...]:
        shares = (
            self.share(each, label)
            for each in ([scope] if scope else [self.summary, *self.entries])
        )
        return tuple(-share.mean if share else np.inf for share in shares)

    def _duels(self, scope: str, rows: list[str]) -> list[Duel]:
        tasks = [self.entries[task] for task in self.scopes[scope]]
        methods = [r for r in rows if all(r in e and e[r].row.role == "method" for e in tasks)]
        found = {pair: d for pair in combinations(methods, 2) if (d := self.share(scope, *pair))}
        tests = dict(found)
        if len(tasks) == 1:  # whether two differ on one task does not depend on its gap
            tests = {
                pair: crossed_test(*(tasks[0][r].scored[_BLEU] for r in pair)) for pair in found
            }
        tested = {pair: each.p for pair, each in tests.items() if each.p is not None}
        corrected = dict(zip(tested, holm(list(tested.values())), strict=True))
        return [
            Duel(
                *pair, each, corrected.get(pair), float(np.mean([_chance(e, *pair) for e in tasks]))
            )
            for pair, each in found.items()
        ]


def leaderboards(sections: Sequence[Section]) -> list[Leaderboard]:
    """One for each decoding. Tasks that share a test set or a warm start get one each."""
    firsts = [each for each in sections if each.test == next(iter(each.task.tests))]
    boards = []
    for decoding in dict.fromkeys(each.decoding for each in firsts):
        alike = [each for each in firsts if each.decoding == decoding]
        ranked = [each for each in alike if _has_gap(_finished(each))]
        left_out = [s.task.label for s in alike if not any(s is each for each in ranked)]
        tests = {each.task.tests[each.test].digest for each in ranked}
        starts = {each.task.rows[0].identity or each.task.label for each in ranked}
        are_independent = len(tests) == len(starts) == len(ranked) > 0
        parts = [ranked] if are_independent else [[each] for each in ranked]
        boards += [Leaderboard(part, left_out) for part in parts]
    return boards


def letters(ranked: Sequence[str], differing: Sequence[tuple[str, str]]) -> dict[str, str]:
    """A compact letter display (Piepho, 2004): each letter marks a set in which no two differ."""
    sets = {frozenset(ranked)}
    for pair in differing:
        split = {s - {one} if s >= {*pair} else s for s in sets for one in pair}
        sets = {each for each in split if not any(each < other for other in split)}
    ordered = sorted(sets, key=lambda each: sorted(map(ranked.index, each)))
    names = {each: chr(ord("a") + i % 26) + "′" * (i // 26) for i, each in enumerate(ordered)}
    return {label: "".join(names[each] for each in ordered if label in each) for label in ranked}


def _finished(section: Section) -> dict[str, Entry]:
    """Tuned weights are ranked only under their own beam, and beside a tuned length penalty."""

    def belongs(entry: Entry) -> bool:
        tuned = entry.row.tuned_decoding
        return section.decoding == entry.decoding and (
            not tuned or entry.decoding == control_decoding(tuned)
        )

    return {entry.label: entry for entry in section.entries if entry.scored and belongs(entry)}


def _ends(entries: dict[str, Entry]) -> list[Scored]:
    """The warm start and the skyline, as far as they have finished."""
    roles = {entry.row.role: entry.scored[_BLEU] for entry in entries.values()}
    return [roles[role] for role in ("start", "skyline") if role in roles]


def _has_gap(entries: dict[str, Entry]) -> bool:
    ends = _ends(entries)
    if len(ends) < 2:
        return False
    gap = crossed_test(ends[1], ends[0])
    return gap.mean > (gap.margin or 0)


def _share(entries: dict[str, Entry], label: str, over: str | None) -> Estimate:
    start, skyline = _ends(entries)
    own, other = entries[label].scored[_BLEU], entries[over].scored[_BLEU] if over else start
    gap = float(skyline.scores.mean() - start.scores.mean())
    share = float(own.scores.mean() - other.scores.mean()) / gap
    # The delta method: the gap is measured too, on the same sentences.
    weights = (1.0, own), (-1.0, other), (-share, skyline), (share, start)
    return contrast([(weight / gap, system) for weight, system in weights], mean=share)


def _chance(entries: dict[str, Entry], first: str, second: str) -> float:
    """The probability of improvement (Agarwal et al., 2021). A tie counts half."""
    ours, theirs = (entries[label].scored[_BLEU].scores for label in (first, second))
    return float((np.sign(ours[:, None] - theirs).mean() + 1) / 2)
