"""Which rows stand together, what each is compared with, and the resulting figures."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, groupby, product

import numpy as np

from mtgym.bench.report.entries import Entry, grouped, in_words
from mtgym.bench.report.pairs import Pair, compare, letters
from mtgym.bench.results import OWN_DECODING, Results, Row, TaskResults, control_decoding
from mtgym.bench.results.significance import crossed_test, holm
from mtgym.metrics.latency import gain_over_curve

_HEADINGS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}


@dataclass(frozen=True)
class Section:
    """One test set under one decoding. Groups differ in what they see, and are ranked apart."""

    task: TaskResults
    test: str
    decoding: str
    compared: list[Entry]
    """All entries in the order of their groups. Hidden ones count in Holm's correction too."""
    baseline: str | None = None
    only: Collection[str] = ()
    """The labels of the methods to show, if not all."""
    pairs: list[Pair] = field(default_factory=list)
    """Every pair of methods that were decoded alike, the hidden ones too."""

    def shows(self, *rows: Row) -> bool:
        return all(row.role != "method" or not self.only or row.label in self.only for row in rows)

    def peak(self, row: Row, metric: str) -> int:
        """The evaluation at which a row's mean over seeds on dev is best."""
        means = row.curve(f"dev_{metric}").mean(axis=0)
        is_higher = self.task.tests[self.test].metrics[metric].higher_is_better
        return int(means.argmax() if is_higher else means.argmin())

    @property
    def trained(self) -> list[Row]:
        return [row for row in self.rows if row.runs and row.role != "start"]

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.task.rows if self.shows(row)]

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.compared if self.shows(entry.row)]

    @property
    def rivals(self) -> list[list[Entry]]:
        """The finished methods, in sets that see the same and were decoded alike, best first.

        The first set is the task's main one: the largest of those that learn.
        """
        found: dict[tuple[str, str], list[Entry]] = {}
        for entry in sorted(self.compared, key=Entry.merit, reverse=True):
            if entry.scored and entry.row.role == "method":
                found.setdefault((entry.given, entry.decoding), []).append(entry)
        return sorted(found.values(), key=lambda each: (each[0].sees == "nothing", -len(each)))

    @property
    def rankings(self) -> dict[str, list[Entry]]:
        """The groups, best first, split by what their methods see, with their controls named."""
        found: dict[str, list[Entry]] = {}
        for group, members in groupby(self.entries, lambda entry: entry.group):
            entries = sorted(members, key=Entry.merit, reverse=True)
            is_mixed = len({e.given for e in entries if e.row.role == "method"}) > 1
            control = next((f" (gain over {e.against['last']})" for e in entries if e.against), "")
            for entry in entries:
                given = f": {entry.given}" * (is_mixed and entry.row.role == "method")
                found.setdefault(group + given + control, []).append(entry)
        return found

    @property
    def duels(self) -> list[Pair]:
        """The pairs that see the same, which give the letters."""
        return [pair for pair in self.pairs if pair.first.given == pair.second.given]

    @property
    def title(self) -> str:
        parts = [self.task.label, *[self.test] * (list(self.task.tests) != ["test"])]
        parts.append(in_words(self.decoding))
        parts[-1] += " unless tuned" * any(e.decoding != self.decoding for e in self.entries)
        parts += ["unequal budgets"] * (len(self.task.budgets) > 1)
        return ", ".join(parts + ["unequal tuning"] * self.task.has_unequal_tuning)

    @property
    def metrics(self) -> dict[str, str]:
        """Each metric's name, and its heading."""
        return {name: _HEADINGS.get(name, name) for name in self.task.tests[self.test].metrics}

    @property
    def unit(self) -> str:
        """The heading of the metric that ranks."""
        return self.metrics[self.task.ranked_by]


def analyse(results: Results, only: Collection[str] = ()) -> list[Section]:
    """Return a section for each task, test set and decoding, which shows `only` these methods."""
    sections = []
    for task in results.tasks:
        for test, way in product(task.tests, results.decodings):
            entries = list(_entries(task, test, way, results.decodings))
            for entry in entries:
                entry.measure(test)
            sections.append(judged(Section(task, test, way, entries, results.baseline, only)))
    for alike in sharing_a_test(sections) if results.curve else ():
        _set_against_curve([entry for each in alike for entry in each.compared], **results.curve)
    return sections


def judged(section: Section) -> Section:
    """Fill in a section's gains over the controls, its pairs and its letters."""
    finished = [entry for entry in section.compared if entry.scored]
    for entry in finished:
        _compare(entry, [e for e in finished if e.row.role in ("start", "control")])
    for group in {entry.group for entry in finished}:
        _correct([e for e in finished if e.group == group and e.row.role == "method" and e.against])
    methods = [e for row in section.task.rows for e in finished if e.row is row]
    methods = [entry for entry in methods if entry.row.role == "method"]
    methods.sort(key=lambda entry: entry.row.label == section.baseline)  # second in its pairs
    section.pairs.extend(compare(combinations(methods, 2)))
    for ranked in section.rivals:
        duels = [pair for pair in section.duels if pair.first in ranked]
        if any(pair.difference.p is not None for pair in duels):
            marks = letters(ranked, [pair[:2] for pair in duels if pair.difference.is_clear])
            for entry, mark in zip(ranked, marks, strict=True):
                entry.letters = mark
    return section


def sharing_a_test(sections: Iterable[Section]) -> list[list[Section]]:
    """Gather the sections whose scores can share an axis."""
    found: dict[object, list[Section]] = {}
    for each in sections:
        found.setdefault((each.task.tests[each.test].identity, each.decoding), []).append(each)
    return list(found.values())


def _set_against_curve(entries: list[Entry], label: str, against: str) -> None:
    """Add each run's BLEU above the line through one method's variants, at the same statistic."""
    points = {e: (e.on_test[against], e.on_test["bleu"]) for e in entries if against in e.on_test}
    # A variant's shuffled control has its family too, and would pull the line down.
    own = [each for e, each in points.items() if (e.row.family, e.row.role) == (label, "method")]
    curve = [(xs.mean(), ys.mean()) for xs, ys in own]
    for entry, (xs, ys) in points.items():
        # Past its last point, nobody knows how high the line would go.
        if curve and entry.row.family != label and xs.max() <= max(curve)[0]:
            gains = [gain_over_curve(x, y, curve) for x, y in zip(xs, ys, strict=True)]
            entry.statistics[f"BLEU over {label}"] = np.array(gains)


def _entries(
    task: TaskResults, test: str, decoding: str, every: tuple[str, ...]
) -> Iterator[Entry]:
    """Yield a section's entries. A row tuned for a beam with no section goes to the first one."""
    start, shown = task.start, {decoding}
    for group, row in ((name, row) for name, rows in grouped(task.rows).items() for row in rows):
        tuned = row.tuned_decoding
        if is_here := tuned is None or decoding in row.runs[0].test[test]:
            marked = row.own_decoding == OWN_DECODING and decoding != "greedy"
            yield Entry(task, row, decoding, row.label + " (own decoding)" * marked, group)
        if tuned is None:
            continue
        ways = tuned, control_decoding(tuned)
        is_apart = decoding == every[0] and not {*ways} & {*every}
        for way in ways if is_apart or decoding == tuned else ():
            if start and way not in shown and way in start.runs[0].test[test]:
                shown.add(way)
                yield Entry(task, start, way, f"{start.label}, {in_words(way)}", group)
        if is_apart:
            yield Entry(task, row, tuned, row.label + f", {in_words(tuned)}" * is_here, group)


def _compare(entry: Entry, controls: list[Entry]) -> None:
    """Test it against each control. It is judged by the best, so a weak one flatters nobody."""
    alike = {entry.decoding}
    if entry.decoding == entry.row.tuned_decoding:
        alike.add(control_decoding(entry.decoding))
    controls = [control for control in controls if control.decoding in alike]
    if not entry.row.uses_teacher:  # with shuffled rewards, a method still has its teacher
        controls = [control for control in controls if not control.row.uses_teacher]
    for control in controls:
        if control is not entry:
            entry.gains[control.label] = {
                figure: crossed_test(own, control.scored[figure])
                for figure, own in entry.scored.items()
            }
    if entry.row.tuned_decoding:  # tuned weights are judged by the same decoder without them
        controls = [control for control in controls if control.row.role == "start"]
    for checkpoint, _ in entry.scored if controls else ():
        entry.against[checkpoint] = max(controls, key=lambda each: each.merit(checkpoint)).label


def _correct(methods: list[Entry]) -> None:
    """Apply Holm's correction to the gains of one group's methods."""
    for figure in methods[0].scored if methods else ():
        gains = [entry.gains[entry.against[figure[0]]] for entry in methods]
        for each, test in zip(gains, holm([each[figure] for each in gains]), strict=True):
            each[figure] = test
