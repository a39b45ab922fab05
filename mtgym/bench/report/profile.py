"""The profile, in bsuite's manner: each task asks one question, and nothing is averaged over them.

It rests on each task's first test set and decoding.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from mtgym.bench.report.analysis import Section, judged
from mtgym.bench.report.entries import Entry, dev_name
from mtgym.bench.report.tables import Cells, Table, departures_table, digits
from mtgym.bench.results.significance import ALPHA, crossed_test, holm, scored


def first_sections(sections: Sequence[Section]) -> list[Section]:
    """Return the first section of each task."""
    labels = [section.task.label for section in sections]
    return [sections[labels.index(label)] for label in dict.fromkeys(labels)]


def profile_tables(tracks: Sequence[Section]) -> list[Table]:
    return [f(tracks) for f in (picks_table, reversals_table, admission_table, departures_table)]


def picks_table(tracks: Sequence[Section]) -> Table:
    """Say which method to pick for each task."""

    def cells(section: Section, ranked: list[Entry]) -> Cells:
        best, *others = ranked
        # Subset selection (Gupta, 1965): the true best has only this many chances to be dropped.
        tests = ((entry, crossed_test(best.answer, entry.answer).p) for entry in others)
        ties = (e for e, p in tests if (p or 0) * len(others) >= ALPHA and e.beats_controls)
        return {
            "task": section.task.label,
            "question": section.task.question,
            "sees": best.given,
            "pick": best.label if best.beats_controls else f"unclear: {best.label} leads",
            "may be as good": ", ".join(entry.label for entry in ties),
        }

    rows = (("", cells(s, r)) for s in tracks if not s.only for r in s.rivals if len(r) > 1)
    note = (
        "The pick has the best mean among the methods that see the same, and is unclear unless it "
        "is clearly above its strongest control. Beside it are the other methods above that "
        "control that could be the best. That list needs fewer tests than the letters, so it may "
        "be shorter than theirs."
    )
    return Table("Which method for which problem", rows, "may be as good", note)


def reversals_table(tracks: Sequence[Section]) -> Table:
    """List the pairs of methods that two tasks order in opposite ways, both clearly."""
    wins: dict[tuple[str, str], list[str]] = {}
    for section in tracks:
        for winner, loser in (pair.ranked for pair in section.duels if pair.difference.is_clear):
            if section.shows(winner.row, loser.row):
                wins.setdefault((winner.label, loser.label), []).append(section.task.label)
    rows = [
        {"method": a, "is better on": ", ".join(tasks), "but": b, "on": ", ".join(wins[b, a])}
        for (a, b), tasks in sorted(wins.items())
        if a < b and (b, a) in wins
    ]
    if not rows and len(tracks) > 1:
        rows = [{"none": "No two tasks clearly order a pair of these methods in opposite ways."}]
    note = "Each order is clear by the letters of its task."
    return Table("Opposite orders", (("", cells) for cells in rows), "on", note)


def admission_table(tracks: Sequence[Section], split: str = "test") -> Table:
    """Say how well each task tells its main set of rival methods apart."""

    def cells(section: Section, ranked: list[Entry]) -> Cells:
        controls = [e for e in section.compared if e.label in ranked[0].gains]
        leads = [holm([crossed_test(e.answer, c.answer) for e in ranked])[0] for c in controls]
        is_above = ranked[0].beats_controls and all(lead.is_clear for lead in leads)
        tests = [pair.difference for pair in section.duels if pair.first in ranked]
        spread = ranked[0].merit() - ranked[-1].merit()
        least = median(test.spread.detectable() for test in tests if test.spread)
        form = f".{digits(section.task.ranked_by) + 1}f"
        return {
            "task": section.task.label,
            "best": ranked[0].label,
            "above controls": "yes" if is_above else "no",
            "spread": f"{spread:{form}}",
            "detectable": f"{least:{form}}",
            "ratio": f"{spread / least:.1f}" if least > 1e-6 else "–",
            "clear pairs": f"{sum(test.is_clear for test in tests)} of {len(tests)}",
        }

    rows = (("", cells(s, r)) for s in tracks if not s.only for r in s.rivals[:1] if r[0].letters)
    note = (
        "Whether the best method is clearly above every control, and the spread from the best mean "
        "to the worst. Detectable is the difference that the median pair's test finds 80% of the "
        "time, before Holm's correction. The ratio is the spread over that."
    )
    return Table(f"How well each task separates methods, on {split}", rows, "above controls", note)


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
    better, worse, alike = ways = "better than", "worse than", "not clearly different from"
    rivals: dict[str, list[str]] = {way: [] for way in ways}
    for pair in (each for each in section.duels if entry in each[:2]):
        winner, loser = pair.ranked
        way, other = (better, loser) if entry is winner else (worse, winner)
        rivals[way if pair.difference.is_clear else alike].append(other.label)
    found = [f"{way} {', '.join(labels)}" for way, labels in rivals.items() if labels]
    found += ["not clearly above its strongest control"] * (not entry.beats_controls)
    return f"{section.title}: {label} is {'; '.join(found)}."
