"""Ranking methods on each task and across tasks, by the share of the gap that they close.

A share is (method − warm start) / (skyline − warm start), in test BLEU. The overall share is the
mean over the tasks, which count as given: the intervals cover seeds and sentences.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from mtgym.bench.report.analysis import CONTROLS, Entry, Section, in_words, inequalities
from mtgym.bench.report.pairs import Pair, compare
from mtgym.bench.results import control_decoding
from mtgym.bench.results.significance import (
    Estimate,
    Scored,
    contrast,
    crossed_test,
    mean_over_tasks,
)

OVERALL = "overall"
_BLEU = "last", "bleu"


class Leaderboard:
    """Each task's first test set under one decoding. A scope is a task's label, or `OVERALL`."""

    def __init__(self, sections: Sequence[Section], left_out: Sequence[str] = ()) -> None:
        self.left_out = left_out
        """The tasks whose skyline is not clearly above their warm start."""
        self.decoding, tasks = sections[0].decoding, [section.task for section in sections]
        self.title = ", ".join(["Leaderboard", in_words(self.decoding), *inequalities(tasks)])
        self.entries = {section.task.label: _finished(section) for section in sections}
        self.share = cache(self._share)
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
        ranked = {name: sorted(rows, key=self._order) for name, rows in groups.items()}
        shown = {entry.label for entry in every if sections[0].shows(entry.row)}
        self.groups = {
            name: kept for name, rows in ranked.items() if (kept := [r for r in rows if r in shown])
        }
        self.pairs = {
            (scope, name): [p for p in self._compare(scope, ranked[name]) if shown >= {*p.labels}]
            for scope in self.scopes
            for name in self.groups
        }
        """By scope and group."""
        self.letters = {place: self._letters(place[0], each) for place, each in self.pairs.items()}
        """By scope and group. Two methods differ exactly if they share no letter."""

    def _share(self, scope: str, label: str, over: str | None = None) -> Estimate | None:
        """Of the gap, above the warm start or another row. None if a task lacks either."""
        tasks = [self.entries[task] for task in self.scopes[scope]]
        if any({label, over or label} - entries.keys() for entries in tasks):
            return None
        return mean_over_tasks([_share(entries, label, over) for entries in tasks])

    def _letters(self, scope: str, pairs: list[Pair]) -> dict[str, str]:
        labels = {label for pair in pairs if pair.holm is not None for label in pair.labels}
        ranked = sorted(labels, key=lambda label: self._order(label, scope))
        return letters(ranked, [pair.labels for pair in pairs if pair.differs])

    def chance(self, scope: str, first: str, second: str) -> float:
        """The probability of improvement (Agarwal et al., 2021), as a mean over the tasks.

        It is the chance that a run of the first beats a run of the second. A tie counts half.
        """
        chances = []
        for task in self.scopes[scope]:
            ours, theirs = (self.entries[task][r].scored[_BLEU].scores for r in (first, second))
            chances.append((np.sign(ours[:, None] - theirs).mean() + 1) / 2)
        return float(np.mean(chances))

    def _order(self, label: str, scope: str | None = None) -> tuple[float, ...]:
        shares = (
            self.share(each, label)
            for each in ([scope] if scope else [self.summary, *self.entries])
        )
        return tuple(-share.mean if share else np.inf for share in shares)

    def _compare(self, scope: str, rows: list[str]) -> list[Pair]:
        tasks = [self.entries[task] for task in self.scopes[scope]]
        methods = [r for r in rows if all(r in e and e[r].row.role == "method" for e in tasks)]
        pairs = list(combinations([tasks[0][label] for label in methods], 2))
        shares = [mean_over_tasks([_share(e, a.label, b.label) for e in tasks]) for a, b in pairs]
        # Whether two differ on one task does not depend on its gap.
        tested = compare(pairs, shares if len(tasks) > 1 else None)
        return [replace(pair, difference=each) for pair, each in zip(tested, shares, strict=True)]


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

    return {entry.label: entry for entry in section.compared if entry.scored and belongs(entry)}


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
