"""One row's figures under one decoding, and what it was allowed to see."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np

from mtgym.bench.results import CHECKPOINTS, CORE_METRICS, OWN_DECODING, RETURN, Row, TaskResults
from mtgym.bench.results.significance import Estimate, Scored, contributions, over_seeds, scored
from mtgym.metrics import Bleu, make_metric
from mtgym.metrics.base import FloatArray, divide

CONTROLS = "Controls"
REWARDS_ONLY = "Rewards only"
SHAPED = "Shaped rewards"
TEACHER = "Uses a teacher"
_GROUPS = (CONTROLS, REWARDS_ONLY, SHAPED, TEACHER, "Reads references")
_CORE = {name: make_metric(name) for name in CORE_METRICS}

Figure = tuple[str, str]
"""A checkpoint and a metric."""


@dataclass(eq=False)
class Entry:
    """A row under one decoding. It has no figures if a run of it failed, or none has finished."""

    task: TaskResults
    row: Row
    decoding: str
    label: str
    group: str
    scored: dict[Figure, Scored] = field(default_factory=dict)
    length_ratio: dict[str, float] = field(default_factory=dict)
    statistics: dict[str, FloatArray] = field(default_factory=dict)
    """Further figures of each run, by name, such as the means of episode statistics on test."""
    gains: dict[str, dict[Figure, Estimate]] = field(default_factory=dict)
    """Over each control, by its label."""
    against: dict[str, str] = field(default_factory=dict)
    """For each checkpoint, the control that it is judged by."""
    letters: str = ""
    """Two methods that see the same differ exactly if they share no letter."""

    @property
    def name(self) -> str:
        """The label, with a dagger for a departure from its paper, and why it has no figures."""
        absence = " (failed)" if self.row.failed_seeds else " (unfinished)"
        return self.label + " †" * bool(self.row.departure) + absence * (not self.scored)

    @property
    def sees(self) -> str:
        """What it learned from."""
        signal = _signal(self.row, self.task)
        taught = f"{signal} and a teacher".removeprefix("nothing and ")
        return taught if self.row.uses_teacher else signal

    @property
    def given(self) -> str:
        """What it sees, with any change to its sources or its start."""
        settings = self.row.settings
        on_warmup = settings.get("split") == "warmup" and not self.row.reads_references
        from_nothing = settings.get("init") == "none"
        return self.sees + " on warmup" * on_warmup + ", no warm start" * from_nothing

    @property
    def answer(self) -> Scored:
        """The last checkpoints' scores, under the metric that ranks the task."""
        return self.scored["last", self.task.ranked_by]

    def merit(self, checkpoint: str = "last") -> float:
        """The mean score that ranks it, signed so that higher is better."""
        found = self.scored.get((checkpoint, self.task.ranked_by))
        return self.task.sign * float(found.scores.mean()) if found else -np.inf

    @property
    def on_test(self) -> dict[str, FloatArray]:
        """Each run's scores and statistics, by name."""
        scores = {name: each.scores for (kept, name), each in self.scored.items() if kept == "last"}
        return self.statistics | scores

    def score(self, checkpoint: str, metric: str) -> Estimate:
        return over_seeds(self.scored[checkpoint, metric].scores)

    def gain(self, checkpoint: str = "last", metric: str = "") -> Estimate | None:
        """Over the control that it is judged by. The default metric is the one that ranks."""
        over = self.gains.get(self.against.get(checkpoint, ""), {})
        return over.get((checkpoint, metric or self.task.ranked_by))

    @property
    def beats_controls(self) -> bool:
        """Whether it is clearly better than its strongest control."""
        gain = self.gain()
        return gain is not None and gain.is_clear and self.task.sign * gain.mean > 0

    def entropy(self, checkpoint: str) -> float | None:
        known = [run.entropy[checkpoint] for run in self.row.runs if run.entropy]
        return float(np.mean(known)) if known else None

    def spent(self, unit: str) -> float:
        return float(np.mean([getattr(run, unit) for run in self.row.runs]))

    @property
    def curve_means(self) -> FloatArray | None:
        """Each run's sample efficiency: its mean dev score over the course of its budget.

        A run that stopped early keeps its last score. None unless every curve starts within 1% of
        the budget, since a late first score would flatter it.
        """
        if not self.row.budget or self.row.tuned_decoding:
            return None
        (unit, amount), means = self.row.budget, []
        for curve in (run.curve for run in self.row.runs):
            xs = np.array(curve.get("progress") or [(x or 0) / amount for x in curve[unit]], float)
            ys = np.array(curve.get(dev_name(self.task), [None]), float)
            if xs[0] > 0.01 or np.isnan(ys).any():
                return None
            places = np.array([0, *xs[xs < 1], 1])
            scores = np.interp(places, xs, ys)
            means.append(np.diff(places) @ (scores[1:] + scores[:-1]) / 2)
        return np.array(means)

    def measure(self, test: str) -> None:
        """Fill in its scores on a test set, if all of its runs have translated it."""
        row, metrics = self.row, self.task.tests[test].metrics
        decoding = OWN_DECODING if row.own_decoding == OWN_DECODING else self.decoding
        if not row.runs or any(decoding not in run.test[test] for run in row.runs):
            return
        means = [run.episode_statistics.get(test, {}).get(decoding, {}) for run in row.runs]
        for name in (name for name in means[0] if name not in metrics):
            if np.isfinite(values := np.array([each.get(name, np.nan) for each in means])).all():
                self.statistics[name] = values

        @cache  # a run's best checkpoint is often its last
        def measured(name: str, variants: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
            """Each sentence's contribution to the score, and the sums of the statistics."""
            rows = metrics[name].of(variants)
            return contributions(_CORE[name], rows) if name in _CORE else rows[:, 0], rows.sum(0)

        for checkpoint, name in product(CHECKPOINTS, metrics):
            runs = (tuple(run.test[test][decoding][checkpoint]["bleu"]) for run in row.runs)
            values, totals = map(np.stack, zip(*(measured(name, r) for r in runs), strict=True))
            self.scored[checkpoint, name] = scored(values, is_fixed=row.role == "start")
            if name == "bleu":
                ratios = divide(totals[:, Bleu.HYPOTHESIS_LENGTH], totals[:, Bleu.REFERENCE_LENGTH])
                self.length_ratio[checkpoint] = float(ratios.mean())


def dev_name(task: TaskResults) -> str:
    """The logged value that the task's learning curves show."""
    return "dev_reward" if task.ranked_by == RETURN else "dev_bleu"


def in_words(decoding: str) -> str:
    tuned = re.sub(r"^beam\((\d+), length_penalty=dev\)$", r"beam \1, tuned length", decoding)
    return re.sub(r"^beam\((\d+)\)$", r"beam \1", tuned)


def grouped(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Sort rows into the groups within which they are ranked."""
    groups: dict[str, list[Row]] = {name: [] for name in _GROUPS}
    for row in rows:
        groups.setdefault(_group(row), []).append(row)
    return {name: rows for name, rows in groups.items() if rows}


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
