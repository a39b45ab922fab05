"""Which rows stand together, what each is compared with, and the resulting figures."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from mtgym.bench.results import CHECKPOINTS, Results, Row, TaskResults, metrics_for
from mtgym.bench.significance import ALPHA, Estimate, Scored, holm, over_seeds, paired_test, scored
from mtgym.metrics import Bleu
from mtgym.metrics.base import divide

METRICS = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
CONTROLS = "Controls"
REWARDS_ONLY = "Rewards only"
SHAPED = "Shaped rewards"
_GROUPS = (CONTROLS, REWARDS_ONLY, SHAPED, "Reads references")

Figure = tuple[str, str]
"""A checkpoint and a metric."""


@dataclass
class Entry:
    """A row at one beam. It has no figures if a run of it failed."""

    row: Row
    beam: int
    label: str
    group: str
    sees: str
    scored: dict[Figure, Scored] = field(default_factory=dict)
    length_ratio: dict[str, float] = field(default_factory=dict)
    gains: dict[str, dict[Figure, Estimate]] = field(default_factory=dict)
    """Over each control, by its label."""
    against: dict[str, str] = field(default_factory=dict)
    """For each checkpoint, the control that it is judged by."""
    holm: dict[Figure, float] = field(default_factory=dict)

    def score(self, checkpoint: str, metric: str) -> Estimate:
        return over_seeds(self.scored[checkpoint, metric].scores)

    def gain(self, checkpoint: str, metric: str) -> Estimate | None:
        over = self.gains.get(self.against.get(checkpoint, ""), {})
        return over.get((checkpoint, metric))

    def is_significant(self, checkpoint: str, metric: str) -> bool:
        return self.holm.get((checkpoint, metric), 1.0) < ALPHA

    def entropy(self, checkpoint: str) -> float:
        return fmean(run.entropy[checkpoint] for run in self.row.runs)

    def logged(self, name: str) -> float | None:
        means = [run.logged[name] for run in self.row.runs if name in run.logged]
        return fmean(means) if means else None

    def spent(self, unit: str) -> float:
        return fmean(getattr(run, unit) for run in self.row.runs)


@dataclass(frozen=True)
class Section:
    """One task at one beam. Groups differ in what they may see, and are never ranked together."""

    task: TaskResults
    beam: int
    groups: dict[str, list[Entry]]

    @property
    def title(self) -> str:
        search = "greedy" if self.beam == 1 else f"beam {self.beam}"
        search += " unless tuned" * any(entry.beam != self.beam for entry in self.entries)
        return f"{self.task.label}, {search}" + ", unequal budgets" * self.has_unequal_budgets

    @property
    def has_unequal_budgets(self) -> bool:
        return len(self.task.budgets) > 1

    @property
    def entries(self) -> list[Entry]:
        return [entry for entries in self.groups.values() for entry in entries]


def analyse(results: Results) -> list[Section]:
    return [_section(task, beam, results.beams) for task in results.tasks for beam in results.beams]


def _section(task: TaskResults, beam: int, beams: tuple[int, ...]) -> Section:
    entries = list(_entries(task, beam, beams))
    for entry in entries:
        if entry.row.runs:
            _score(entry, task)
    finished = [entry for entry in entries if entry.scored]
    for entry in finished:
        _compare(entry, [e for e in finished if e.row.role in ("start", "control")])
    for figure in ((checkpoint, metric) for checkpoint in CHECKPOINTS for metric in METRICS):
        gains = [(e, e.gain(*figure)) for e in finished if e.row.role == "method"]
        tested = [(entry, gain.p) for entry, gain in gains if gain and gain.p is not None]
        for (entry, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
            entry.holm[figure] = p
    names = dict.fromkeys([*_GROUPS, *(entry.group for entry in entries)])
    groups = {name: [entry for entry in entries if entry.group == name] for name in names}
    return Section(task, beam, {name: each for name, each in groups.items() if each})


def _entries(task: TaskResults, beam: int, beams: tuple[int, ...]) -> Iterator[Entry]:
    """A row tuned for a width that has no section of its own joins the first section."""
    start, widths = task.rows[0], {beam}
    for row in task.rows:
        tuned = row.runs[0].tuned_beam if row.runs else None
        if tuned is None:
            yield Entry(row, beam, row.label, _group(row), _sees(row))
        elif beam == (tuned if tuned in beams else beams[0]):
            group = f"Tuned for beam {tuned}"
            if tuned not in widths:
                widths.add(tuned)
                yield Entry(start, tuned, f"{start.label}, beam {tuned}", group, _sees(start))
            yield Entry(row, tuned, row.label, group, _sees(row))


def _group(row: Row) -> str:
    if row.role in ("start", "control"):
        return CONTROLS
    if row.reads_references:
        return "Reads references"
    return SHAPED if row.settings.get("shaping") else REWARDS_ONLY


def _sees(row: Row) -> str:
    if row.runs and row.runs[0].tuned_beam:
        return f"dev and {row.settings.get('feature_split', 'train')} references"
    if row.reads_references:
        return f"{row.settings.get('split', 'train')} references"
    if row.role != "method" or (row.runs and not any(run.reward_calls for run in row.runs)):
        return "nothing"
    return "rewards of prefixes" if row.settings.get("shaping") else "rewards"


def _score(entry: Entry, task: TaskResults) -> None:
    for checkpoint in CHECKPOINTS:
        runs = [task.statistics(run, entry.beam, checkpoint) for run in entry.row.runs]
        for name, metric in metrics_for().items():
            entry.scored[checkpoint, name] = scored(metric, np.stack([run[name] for run in runs]))
        totals = np.stack([run["bleu"].sum(axis=0) for run in runs])
        ratios = divide(totals[:, Bleu.HYPOTHESIS_LENGTH], totals[:, Bleu.REFERENCE_LENGTH])
        entry.length_ratio[checkpoint] = float(ratios.mean())


def _compare(entry: Entry, controls: list[Entry]) -> None:
    """It is judged by the control that scores highest, so a damaged control flatters nobody."""
    controls = [control for control in controls if control.beam == entry.beam]
    for control in controls:
        if control is not entry:
            entry.gains[control.label] = {
                figure: paired_test(own, control.scored[figure])
                for figure, own in entry.scored.items()
            }
    if entry.row.runs[0].tuned_beam:  # tuning is judged by the same decoder, untuned
        controls = [control for control in controls if control.row.role == "start"]
    for checkpoint in CHECKPOINTS:
        strongest = max(controls, key=lambda control: control.score(checkpoint, "bleu").mean)
        entry.against[checkpoint] = strongest.label
