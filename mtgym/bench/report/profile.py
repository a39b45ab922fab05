"""The profile, in bsuite's manner: each task asks one question, and nothing is averaged over them.

It rests on each task's first test set and decoding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from mtgym.bench.report.analysis import Section, judged
from mtgym.bench.report.entries import Entry, dev_name
from mtgym.bench.report.tables import Table, departures_table, digits
from mtgym.bench.results.significance import crossed_test, holm, scored


def first_sections(sections: Sequence[Section]) -> list[Section]:
    """Return the first section of each task."""
    labels = [section.task.label for section in sections]
    return [sections[labels.index(label)] for label in dict.fromkeys(labels)]


def profile_tables(tracks: Sequence[Section]) -> list[Table]:
    return [f(tracks) for f in (picks_table, reversals_table, admission_table, departures_table)]


def picks_table(tracks: Sequence[Section]) -> Table:
    """Say which method to pick for each task."""

    def cells(section: Section, ranked: list[Entry]) -> list[str]:
        best, *others = ranked
        alike = _outcomes(section, best)["not clearly different from"]
        ties = [entry.label for entry in others if entry.label in alike and entry.beats_controls]
        pick = best.label if best.beats_controls else f"unclear: {best.label} leads"
        return [section.task.label, section.task.question, best.given, pick, ", ".join(ties)]

    rows = [cells(s, ranked) for s in tracks if not s.only for ranked in s.rivals if ranked[1:]]
    note = (
        "The pick has the best mean among the methods that see the same. It and the methods beside "
        "it are clearly above their strongest control; if the leader is not, the pick is unclear."
    )
    headings = ["task", "question", "sees", "pick", "not clearly worse"]
    return Table("Which method for which problem", headings, 5, {"": rows}, note)


def reversals_table(tracks: Sequence[Section]) -> Table:
    """List the pairs of methods that two tasks order in opposite ways, both clearly."""
    wins: dict[tuple[str, str], list[str]] = {}
    for section in tracks:
        for winner, loser in (pair.ranked for pair in section.duels if pair.difference.is_clear):
            if section.shows(winner.row, loser.row):
                wins.setdefault((winner.label, loser.label), []).append(section.task.label)
    rows = [
        [first, ", ".join(tasks), second, ", ".join(wins[second, first])]
        for (first, second), tasks in sorted(wins.items())
        if first < second and (second, first) in wins
    ]
    headings = ["method", "is better on", "but", "is better on"]
    note = "Each order is clear by the letters of its task."
    if not rows and len(tracks) > 1:
        headings, rows = ["finding"], [["No two tasks clearly order a pair in opposite ways."]]
    return Table("Opposite orders", headings, len(headings), {"": rows}, note)


def admission_table(tracks: Sequence[Section], split: str = "test") -> Table:
    """Say how well each task tells its largest set of rival methods apart."""

    def cells(section: Section, ranked: list[Entry]) -> Iterator[str]:
        controls = [e for e in section.compared if e.label in ranked[0].gains]
        leads = [holm([crossed_test(e.answer, c.answer) for e in ranked])[0] for c in controls]
        is_above = ranked[0].beats_controls and all(lead.is_clear for lead in leads)
        tests = [pair.difference for pair in section.duels if pair.first in ranked]
        spread = ranked[0].merit() - ranked[-1].merit()
        least = median(test.spread.detectable() for test in tests if test.spread)
        yield from (section.task.label, ranked[0].label, "yes" if is_above else "no")
        yield from (f"{each:.{digits(section.task.ranked_by) + 1}f}" for each in (spread, least))
        yield f"{spread / least:.1f}" if least > 1e-6 else "–"
        yield f"{sum(test.is_clear for test in tests)} of {len(tests)}"

    rows = [
        list(cells(section, ranked))
        for section in tracks
        for ranked in section.rivals[:1]
        if ranked[0].letters and not section.only
    ]
    headings = ["task", "best", "above controls", "spread", "detectable", "ratio", "clear pairs"]
    note = (
        "Whether the best method is clearly above every control, and the spread from the best mean "
        "to the worst. Detectable is the difference that the median pair's test finds 80% of the "
        "time, before Holm's correction. The ratio is the spread over that."
    )
    return Table(f"How well each task separates methods, on {split}", headings, 3, {"": rows}, note)


def on_dev(section: Section) -> Section:
    """Judge the rows by their final dev scores alone. The tests then cover only the seeds."""
    entries, task = [], section.task
    for entry in (each for each in section.compared if each.scored and not each.row.tuned_decoding):
        scores = entry.row.curve(dev_name(task))[:, -1:]
        if entry.decoding == section.decoding and np.isfinite(scores).all():
            # As two equal sentences, which leaves Welch's test.
            found = scored(scores.repeat(2, axis=1), is_fixed=entry.row.role == "start")
            entries.append(Entry(task, entry.row, entry.decoding, entry.label, entry.group))
            entries[-1].scored["last", task.ranked_by] = found
    return judged(replace(section, compared=entries, pairs=[]))


def verdict(section: Section, label: str) -> str:
    """Say in words what the letters say of one method. Empty if it was compared with none."""
    entry = next((e for e in section.compared if e.label == label and e.letters), None)
    if entry is None:
        return ""
    found = [f"{way} {', '.join(them)}" for way, them in _outcomes(section, entry).items() if them]
    found += ["not clearly above its strongest control"] * (not entry.beats_controls)
    return f"{section.title}: {label} is {'; '.join(found)}."


def _outcomes(section: Section, entry: Entry) -> dict[str, list[str]]:
    """Return the labels of a method's rivals, by how it compares with them."""
    better, worse, alike = ways = "better than", "worse than", "not clearly different from"
    found: dict[str, list[str]] = {way: [] for way in ways}
    for pair in (each for each in section.duels if entry in each.ranked):
        winner, loser = pair.ranked
        way, other = (better, loser) if entry is winner else (worse, winner)
        found[way if pair.difference.is_clear else alike].append(other.label)
    return found
