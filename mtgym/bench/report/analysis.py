"""Which rows stand together, what each is compared with, and the resulting figures."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby, product
from statistics import fmean, median_high

import numpy as np

from mtgym.bench.results import (
    CHECKPOINTS,
    CORE_METRICS,
    OWN_DECODING,
    Results,
    Row,
    TaskResults,
    control_decoding,
)
from mtgym.bench.results.significance import (
    ALPHA,
    Estimate,
    Scored,
    Spread,
    contributions,
    crossed_test,
    holm,
    over_seeds,
    scored,
)
from mtgym.metrics import Bleu, make_metric
from mtgym.metrics.base import FloatArray, divide
from mtgym.metrics.latency import gain_over_curve

_HEADINGS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
_CORE = {name: make_metric(name) for name in CORE_METRICS}
CONTROLS = "Controls"
REWARDS_ONLY = "Rewards only"
SHAPED = "Shaped rewards"
TEACHER = "Uses a teacher"
_GROUPS = (CONTROLS, REWARDS_ONLY, SHAPED, TEACHER, "Reads references")

Figure = tuple[str, str]
"""A checkpoint and a metric."""


@dataclass(eq=False)
class Entry:
    """A row under one decoding. It has no figures if a run of it failed, or none has finished."""

    row: Row
    decoding: str
    label: str
    group: str
    sees: str
    scored: dict[Figure, Scored] = field(default_factory=dict)
    length_ratio: dict[str, float] = field(default_factory=dict)
    statistics: dict[str, FloatArray] = field(default_factory=dict)
    """Further figures of each run, by name, such as the means of episode statistics on test."""
    gains: dict[str, dict[Figure, Estimate]] = field(default_factory=dict)
    """Over each control, by its label."""
    against: dict[str, str] = field(default_factory=dict)
    """For each checkpoint, the control that it is judged by."""
    holm: dict[Figure, float] = field(default_factory=dict)

    @property
    def given(self) -> str:
        """What it sees, with any change to its sources or its start."""
        settings = self.row.settings
        on_warmup = settings.get("split") == "warmup" and not self.row.reads_references
        from_nothing = settings.get("init") == "none"
        return self.sees + " on warmup" * on_warmup + ", no warm start" * from_nothing

    @property
    def on_test(self) -> dict[str, FloatArray]:
        """Each run's scores and statistics, by name."""
        scores = {name: each.scores for (kept, name), each in self.scored.items() if kept == "last"}
        return self.statistics | scores

    @property
    def decodes_itself(self) -> bool:
        return self.row.own_decoding == OWN_DECODING

    @property
    def absence(self) -> str:
        """Why it has no figures."""
        return "failed" if self.row.failed_seeds else "unfinished"

    def score(self, checkpoint: str, metric: str) -> Estimate:
        return over_seeds(self.scored[checkpoint, metric].scores)

    def gain(self, checkpoint: str, metric: str) -> Estimate | None:
        over = self.gains.get(self.against.get(checkpoint, ""), {})
        return over.get((checkpoint, metric))

    def is_significant(self, checkpoint: str, metric: str) -> bool:
        return self.holm.get((checkpoint, metric), 1.0) < ALPHA

    def entropy(self, checkpoint: str) -> float | None:
        known = [run.entropy[checkpoint] for run in self.row.runs if run.entropy]
        return fmean(known) if known else None

    def spent(self, unit: str) -> float:
        return fmean(getattr(run, unit) for run in self.row.runs)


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

    def shows(self, row: Row) -> bool:
        return row.role != "method" or not self.only or row.label in self.only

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
    def groups(self) -> dict[str, list[Entry]]:
        return {name: list(each) for name, each in groupby(self.entries, lambda e: e.group)}

    @property
    def statistics(self) -> list[str]:
        """The names of the episode statistics."""
        return list(dict.fromkeys(name for entry in self.entries for name in entry.statistics))

    @property
    def title(self) -> str:
        parts = [self.task.label, *[self.test] * (list(self.task.tests) != ["test"])]
        parts.append(in_words(self.decoding))
        parts[-1] += " unless tuned" * any(e.decoding != self.decoding for e in self.entries)
        return ", ".join(parts + inequalities([self.task]))

    @property
    def metrics(self) -> dict[str, str]:
        """Each metric's name, and its heading."""
        return {name: _HEADINGS.get(name, name) for name in self.task.tests[self.test].metrics}

    @property
    def typical_spread(self) -> Spread | None:
        """That of the method whose gain in BLEU has the median interval."""
        gains = (e.gain("last", "bleu") for e in self.entries if e.row.role == "method")
        spreads = {gain.margin: gain.spread for gain in gains if gain and gain.margin}
        return spreads[median_high(spreads)] if spreads else None


def inequalities(tasks: Collection[TaskResults]) -> list[str]:
    """What a title must say of how the rows were treated."""
    budgets = ["unequal budgets"] * any(len(task.budgets) > 1 for task in tasks)
    return budgets + ["unequal tuning"] * any(task.has_unequal_tuning for task in tasks)


def in_words(decoding: str) -> str:
    tuned = re.sub(r"^beam\((\d+), length_penalty=dev\)$", r"beam \1, tuned length", decoding)
    return re.sub(r"^beam\((\d+)\)$", r"beam \1", tuned)


def analyse(results: Results, only: Collection[str] = ()) -> list[Section]:
    """Return a section for each task, test set and decoding, which shows `only` these methods."""
    sections = [
        Section(task, test, way, _compared(task, test, way, results), results.baseline, only)
        for task in results.tasks
        for test in task.tests
        for way in results.decodings
    ]
    for alike in sharing_a_test(sections) if results.curve else ():
        _set_against_curve([entry for each in alike for entry in each.compared], **results.curve)
    return sections


def sharing_a_test(sections: Iterable[Section]) -> list[list[Section]]:
    """Gather the sections whose scores can share an axis."""
    found: dict[object, list[Section]] = {}
    for each in sections:
        found.setdefault((each.task.tests[each.test].identity, each.decoding), []).append(each)
    return list(found.values())


def grouped(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Sort rows into the groups within which they are ranked."""
    groups: dict[str, list[Row]] = {name: [] for name in _GROUPS}
    for row in rows:
        groups.setdefault(_group(row), []).append(row)
    return {name: rows for name, rows in groups.items() if rows}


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


def _compared(task: TaskResults, test: str, decoding: str, results: Results) -> list[Entry]:
    entries = list(_entries(task, test, decoding, results.decodings))
    for entry in entries:
        _score(entry, task, test)
    finished = [entry for entry in entries if entry.scored]
    for entry in finished:
        _compare(entry, [e for e in finished if e.row.role in ("start", "control")])
    groups = list(dict.fromkeys([*_GROUPS, *(entry.group for entry in entries)]))
    for group in groups:
        _correct([e for e in finished if e.group == group and e.row.role == "method"])
    return sorted(entries, key=lambda entry: groups.index(entry.group))


def _entries(
    task: TaskResults, test: str, decoding: str, every: tuple[str, ...]
) -> Iterator[Entry]:
    """A row tuned for a beam that has no section of its own joins the first section."""
    start, shown = task.start, {decoding}
    for row in task.rows:
        tuned, group, sees = row.tuned_decoding, _group(row), _sees(row, task)
        if is_here := tuned is None or decoding in row.runs[0].test[test]:
            marked = row.own_decoding == OWN_DECODING and decoding != "greedy"
            yield Entry(row, decoding, row.label + " (own decoding)" * marked, group, sees)
        if tuned is None:
            continue
        ways = tuned, control_decoding(tuned)
        is_apart = decoding == every[0] and not {*ways} & {*every}
        for way in ways if is_apart or decoding == tuned else ():
            if start and way not in shown and way in start.runs[0].test[test]:
                shown.add(way)
                yield Entry(start, way, f"{start.label}, {in_words(way)}", group, "nothing")
        if is_apart:
            yield Entry(row, tuned, row.label + f", {in_words(tuned)}" * is_here, group, sees)


def _group(row: Row) -> str:
    if row.tuned_decoding:
        return f"Tuned for {in_words(row.tuned_decoding)}" + ", with a teacher" * row.uses_teacher
    if row.uses_teacher:
        return TEACHER
    if row.role in ("start", "control"):
        return CONTROLS
    if row.reads_references:
        return "Reads references"
    return SHAPED if row.settings.get("shaping") else REWARDS_ONLY


def _sees(row: Row, task: TaskResults) -> str:
    signal = _signal(row, task)
    return f"{signal} and a teacher".removeprefix("nothing and ") if row.uses_teacher else signal


def _signal(row: Row, task: TaskResults) -> str:
    if row.tuned_decoding:
        return f"dev and {row.settings.get('feature_split', 'train')} references"
    if row.reads_references:
        return f"{row.settings.get('split', 'train')} references"
    if row.is_shuffled:
        return "shuffled ratings" if task.track == "offline" else "shuffled rewards"
    if row.role == "method" and task.track == "offline":
        return "logged ratings"
    if row.role != "method" or (row.runs and not any(run.reward_calls for run in row.runs)):
        return "nothing"
    return "rewards of prefixes" if row.settings.get("shaping") else "rewards"


def _score(entry: Entry, task: TaskResults, test: str) -> None:
    row, decoding = entry.row, OWN_DECODING if entry.decodes_itself else entry.decoding
    if not row.runs or any(decoding not in run.test[test] for run in row.runs):
        return
    means = [run.episode_statistics.get(test, {}).get(decoding, {}) for run in row.runs]
    for name in (name for name in means[0] if name not in task.tests[test].metrics):
        if np.isfinite(values := np.array([each.get(name, np.nan) for each in means])).all():
            entry.statistics[name] = values

    @cache  # a run's best checkpoint is often its last
    def measured(name: str, variants: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
        """Each sentence's contribution to the score, and the sums of the statistics."""
        rows = task.tests[test].metrics[name].of(variants)
        return contributions(_CORE[name], rows) if name in _CORE else rows[:, 0], rows.sum(axis=0)

    for checkpoint, name in product(CHECKPOINTS, task.tests[test].metrics):
        runs = (tuple(run.test[test][decoding][checkpoint][name]) for run in row.runs)
        values, totals = map(np.stack, zip(*(measured(name, each) for each in runs), strict=True))
        entry.scored[checkpoint, name] = scored(values, is_fixed=row.role == "start")
        if name == "bleu":
            ratios = divide(totals[:, Bleu.HYPOTHESIS_LENGTH], totals[:, Bleu.REFERENCE_LENGTH])
            entry.length_ratio[checkpoint] = float(ratios.mean())


def _compare(entry: Entry, controls: list[Entry]) -> None:
    """It is judged by the control that scores highest, so a damaged control flatters nobody."""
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
    for checkpoint in CHECKPOINTS if controls else ():
        strongest = max(controls, key=lambda control: control.score(checkpoint, "bleu").mean)
        entry.against[checkpoint] = strongest.label


def _correct(methods: list[Entry]) -> None:
    """Holm's correction, across the methods of one group."""
    for figure in {figure for entry in methods for figure in entry.scored}:
        tests = [gain.p if (gain := entry.gain(*figure)) else None for entry in methods]
        for entry, p in zip(methods, holm(tests), strict=True):
            if p is not None:
                entry.holm[figure] = p
