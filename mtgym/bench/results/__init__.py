"""A benchmark's results: all that a report needs, without checkpoints and without test sets."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any, Literal

import numpy as np

from mtgym.errors import MtgymError, unknown_name
from mtgym.metrics.base import FloatArray

FORMAT_VERSION = 4
CHECKPOINTS = ("last", "best")
CORE_METRICS = ("bleu", "chrf", "ter")
"""Always reported. Their statistics are stored, since every release has their formulas."""
RETURN = "return"
"""The metric that holds each test episode's total reward, in a task with an environment."""
WARM_START = "warm start"
OWN_DECODING = "own"
"""The decoding label of a script's policy that decodes by itself. Its translations are reported
under every decoding."""

Role = Literal["start", "control", "skyline", "method"]
Track = Literal["feedback", "polish", "offline"]


def control_decoding(tuned: str) -> str:
    """How the warm start is decoded as the control of weights that were tuned for `beam(K)`."""
    return tuned.replace(")", ", length_penalty=dev)")


def spelled(settings: Mapping[str, Any]) -> str:
    """Settings as a label, such as `lr=0.001 shaping=none`."""

    def spell(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(spell, value)) or "none"
        return str(value).lower() if value is None or isinstance(value, bool) else str(value)

    return " ".join(f"{name}={spell(value)}" for name, value in settings.items())


@dataclass(frozen=True, kw_only=True)
class Run:
    """One training run: a row of the benchmark with one seed."""

    seed: int
    """The run's random seed."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The values that tuning chose for this run."""
    steps: int
    """The updates that it made. 0 for a script and for the warm start."""
    episodes: int
    """The episodes that it spent in training."""
    reward_calls: int
    """How many times the reward was computed in training."""
    seconds: float
    """The CPU seconds that it spent in training, without evaluation."""
    curve: dict[str, tuple[float | None, ...]]
    """The learning curve: for `episodes`, `seconds`, `dev_bleu` and the other logged quantities,
    the value at each evaluation, or `None` where it was not measured."""
    logged: dict[str, float]
    """The mean over updates of each quantity that the method logged."""
    entropy: dict[str, float]
    """The policy's entropy in nats per token along its greedy translations of dev, for the `last`
    and `best` checkpoints. Empty for a script's policy that is not a model."""
    warnings: tuple[str, ...]
    """The warnings recorded during training."""
    own_decoding: str | None
    """The beam that its feature weights were tuned for, `own` for a script's policy that decodes by
    itself, or else `None`."""
    test: dict[str, dict[str, dict[str, dict[str, Any]]]]
    """Indexed by test set, decoding, checkpoint and metric: for each sentence, the index of this
    run's entry in `MetricResults.variants`. All metrics have the same indices.
    `TaskResults.statistics` looks them up."""
    episode_statistics: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """Indexed by test set, decoding and name: the mean of a number that the environment reports at
    the end of an episode, such as its latency, for the last checkpoint."""


@dataclass(frozen=True, kw_only=True)
class Try:
    """One combination of settings that was tried during tuning on the dev split."""

    settings: dict[str, Any]
    """The values of the tuned settings."""
    dev_score: float | None
    """The final dev score under the `select_by` metric, averaged over any `tuning_seeds`. `None` if
    one of its runs failed."""
    seed: int | None = None
    """The seed that made this try for itself, or `None` if one choice served all seeds."""
    chosen: bool = False
    """Whether these settings were kept and scored on test."""


@dataclass(frozen=True, kw_only=True)
class Example:
    """A test sentence whose translation changed in training."""

    change: Literal["better", "worse"]
    """Whether its sentence BLEU rose or fell."""
    source: str
    """The source sentence."""
    before: str
    """The warm start's translation."""
    after: str
    """The translation by the last checkpoint of the row's first run."""
    reference: str
    """The first reference translation."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """One row of a benchmark's table, with its runs: a method, script, control or warm start."""

    label: str
    """The row's name in tables and plots."""
    role: Role
    """`start` is the warm start, the model that training begins from, or else an untrained policy.
    A `control` shows what is gained without informative rewards. The `skyline` is supervised
    training on all references. `method` is a method or script under comparison."""
    method: str | None
    """The method's name, or the file reference of a user's method or script. `None` for the warm
    start."""
    settings: dict[str, Any]
    """The configured settings, with the tuned values that all seeds share. See `Run.settings`."""
    departure: str = ""
    """Where the method differs from the published algorithm, if it does."""
    reads_references: bool
    """Whether training saw reference translations, and not only rewards."""
    uses_teacher: bool = False
    """Whether it learned from or played with another model. Such rows are ranked apart."""
    budget: tuple[str, float] | None = None
    """Each run's budget as a unit and an amount, such as `("episodes", 80000)`. `None` for the warm
    start."""
    identity: str = ""
    """A hash of the row's code, settings and data, or of a given warm start's file. Empty in
    results of format 1."""
    trials: tuple[Try, ...] = ()
    """The combinations of settings tried on dev, by all seeds. Empty if nothing was tuned."""
    runs: tuple[Run, ...] = ()
    """The finished runs, one for each seed. Empty if any seed failed, since the remaining runs
    would overstate the method."""
    failed_seeds: tuple[int, ...] = ()
    """The seeds whose runs failed."""
    examples: tuple[Example, ...] = ()
    """Test sentences that got better or worse. Only rows with the role `method` have any, and a
    published results file has none."""

    @property
    def is_shuffled(self) -> bool:
        """Whether the row is a control that trains a method on shuffled rewards."""
        return self.role == "control" and bool(self.settings.get("shuffle_rewards"))

    @property
    def family(self) -> str:
        """The label without the settings that tell a method's variants apart, such as `k=3`."""
        return re.sub(r" \S+=.*", "", self.label)

    def curve(self, name: str) -> FloatArray:
        """Return a logged value for each run and evaluation, with NaN where it was not measured.

        A run that stopped early keeps its last value.
        """
        points = max(len(run.curve["episodes"]) for run in self.runs)
        values = (np.array(run.curve.get(name, [None]), float) for run in self.runs)
        return np.array([np.pad(each, (0, points - len(each)), "edge") for each in values])

    @property
    def logged(self) -> dict[str, float]:
        """The mean of each logged quantity, over the runs that have it."""
        names = dict.fromkeys(name for run in self.runs for name in run.logged)
        return {n: fmean(run.logged[n] for run in self.runs if n in run.logged) for n in names}

    @property
    def own_decoding(self) -> str | None:
        """The `own_decoding` of the row's runs, or `None` if it has no runs."""
        return self.runs[0].own_decoding if self.runs else None

    @property
    def tuned_decoding(self) -> str | None:
        """The beam that the row's feature weights were tuned for, or `None` if it has none."""
        return None if self.own_decoding == OWN_DECODING else self.own_decoding


@dataclass(frozen=True, kw_only=True)
class MetricResults:
    """One metric's per-sentence statistics on one test set, shared by all runs."""

    signature: str
    """The metric's settings as text, in the style of a sacreBLEU signature."""
    higher_is_better: bool
    """Whether a higher score is better. It is false for TER."""
    variants: Any
    """For each sentence, a list of statistics for each distinct outcome among all runs.

    For BLEU, chrF and TER, a list holds the metric's additive statistics. For any other metric it
    holds the sentence's contribution to the corpus score, so a report needs no user code.
    """

    def of(self, indices: Iterable[int]) -> FloatArray:
        """Return the statistics of one variant of each sentence, as the rows of an array."""
        table, starts = self._table
        return table.take(starts + np.fromiter(indices, np.intp, len(starts)), axis=0)

    @cached_property
    def _table(self) -> tuple[FloatArray, Any]:
        """All variants in one array, and the row at which each sentence's begin."""
        counts = np.fromiter(map(len, self.variants), np.intp)
        values = np.fromiter(chain.from_iterable(chain.from_iterable(self.variants)), np.float64)
        return values.reshape(counts.sum(), -1), counts.cumsum() - counts


@dataclass(frozen=True, kw_only=True)
class TestResults:
    """The statistics of one test set."""

    sentences: int
    """The number of sentences in the test set."""
    digest: str
    """A hash of the test set's text. Empty in results of format 1."""
    metrics: dict[str, MetricResults]
    """Each metric's statistics, by the metric's label."""
    texts: Any = None
    """For each sentence, the translation of each outcome in `MetricResults.variants`. `None` unless
    the task sets `translations = true`."""

    @property
    def identity(self) -> tuple[object, ...]:
        """What must agree for scores to be comparable: the text, and the metrics' settings."""
        metrics = {(n, m.signature.partition("|version:")[0]) for n, m in self.metrics.items()}
        return self.sentences, self.digest, frozenset(metrics)


@dataclass(frozen=True, kw_only=True)
class TaskResults:
    """The results of all rows on one task."""

    label: str
    """The task's name in tables and plots."""
    track: Track
    """The experimental setting. `feedback` learns from rewards on sentences whose references the
    warm start mostly has not seen, `polish` continues from a model trained on all of them, and
    `offline` learns from a fixed log of rated translations."""
    rows: tuple[Row, ...]
    """The rows of the task's table. The start comes first, if there is one."""
    tests: dict[str, TestResults]
    """Each test set's statistics, by the test set's label."""
    leaks: tuple[str, ...] = ()
    """Warnings that sentences of test or dev were also trained on."""
    env: str | None = None
    """The environment that was played, or `None` for the plain problem."""
    question: str = ""
    """What the task asks of an agent."""
    ranked_by: str = "bleu"
    """The metric that ranks the rows: `return` in an environment whose reward chooses the settings
    and pays all rows alike, or else `bleu`."""

    @property
    def start(self) -> Row | None:
        """The row of the warm start or the untrained policy, or `None` if there is neither."""
        return next((row for row in self.rows if row.role == "start"), None)

    @property
    def sign(self) -> int:
        """1 if a higher score of `ranked_by` is better, or else -1."""
        return 1 if next(iter(self.tests.values())).metrics[self.ranked_by].higher_is_better else -1

    @property
    def budgets(self) -> set[tuple[str, float]]:
        """The distinct budgets of the rows, each as a unit and an amount."""
        return {row.budget for row in self.rows if row.budget}

    @property
    def tries(self) -> dict[str, int]:
        """How many combinations of settings a seed of each method and control tried, by label.

        Rows that tune feature weights are left out, since their training itself fits dev.
        """
        rows = (r for r in self.rows if r.role in ("method", "control") and not r.tuned_decoding)
        return {r.label: max(Counter(t.seed for t in r.trials).values(), default=1) for r in rows}

    @property
    def has_unequal_tuning(self) -> bool:
        """Whether some method tried more settings than another method or a control did."""
        methods, tries = {row.label for row in self.rows if row.role == "method"}, self.tries
        return any(tries[label] > min(tries.values()) for label in methods & tries.keys())

    def statistics(
        self, run: Run, test: str, decoding: str, checkpoint: str, metric: str
    ) -> FloatArray:
        """Return the per-sentence statistics of a run's translations of a test set.

        Args:
            run: A run of one of this task's rows.
            test: The test set's label, a key of `tests`.
            decoding: The decoding's label, such as `greedy`.
            checkpoint: `last`, or `best` for the one that scored best on dev.
            metric: The metric's label, such as `bleu`.

        Returns:
            An array with one row for each sentence, as described in `MetricResults.variants`.
        """
        return self.tests[test].metrics[metric].of(run.test[test][decoding][checkpoint][metric])

    def translations(self, run: Run, test: str, decoding: str) -> list[str]:
        """Return a run's translations of a test set, by its last checkpoint.

        Args:
            run: A run of one of this task's rows.
            test: The test set's label, a key of `tests`.
            decoding: The decoding's label, such as `greedy`, or `own` in an environment.
        """
        if (texts := self.tests[test].texts) is None:
            raise MtgymError(f"{self.label} keeps no translations. Set translations = true on it.")
        indices = run.test[test][decoding]["last"]["bleu"]
        return [known[index] for known, index in zip(texts, indices, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Results:
    """A benchmark's results, as `run_benchmark` and `load_results` return them.

    Each of the `tasks` has rows, one for each method or control, and each row has a run for each
    seed. They hold all that a report needs, but no checkpoints.
    """

    format: int = FORMAT_VERSION
    """The version of the results file's format."""
    title: str
    """The benchmark's title."""
    suite: str = ""
    """The suite and version that the results belong to, such as `core, version 2`, if any."""
    config: str
    """The text of the benchmark's configuration file."""
    versions: dict[str, str]
    """The versions of mtgym and its main dependencies, by package name."""
    seeds: tuple[int, ...]
    """The seeds that each row is trained with."""
    decodings: tuple[str, ...]
    """The labels of the decodings that test sets are translated with, such as `greedy`."""
    select_by: str = "bleu"
    """The metric, or `reward`, that chooses settings and the best checkpoint on the dev split.
    Where the default differs between rows, a phrase that says so."""
    gold: str | None = None
    """The metric that was logged on dev and chose nothing, or `None` if not set."""
    baseline: str | None = None
    """The label of the row that all other methods are compared with, or `None` if not set."""
    curve: dict[str, str] = field(default_factory=dict)
    """If set, every row's BLEU is compared with the line through the variants of the method
    `label`, at the same value of the episode statistic `against`."""
    logged: tuple[str, ...]
    """The keys of `Run.logged` that the report shows as columns."""
    failures: dict[str, str]
    """The error message of each failed run, by the run's label."""
    tasks: tuple[TaskResults, ...]
    """The results on each task."""

    def of_tasks(self, labels: Collection[str], rows: Collection[str] = ()) -> "Results":
        """Return the results of the tasks with these labels, or of all if none is named.

        Args:
            labels: The tasks' labels.
            rows: Labels of rows, each of which one of those tasks must have.
        """
        tasks = tuple(task for task in self.tasks if not labels or task.label in labels)
        for kind, wanted, known in (
            ("task", labels, {task.label for task in self.tasks}),
            ("row", rows, {row.label for task in tasks for row in task.rows}),
        ):
            if unknown := {*wanted} - known:
                raise unknown_name(kind, min(unknown), known)
        return replace(self, tasks=tasks)

    def missing_seeds(self, row: Row) -> list[int]:
        """Return the seeds for which a row has no finished run yet.

        Args:
            row: A row of one of the tasks. If any of its seeds failed, the result is empty.
        """
        if row.failed_seeds or (row.role == "start" and row.runs):
            return []
        return sorted({*self.seeds} - {run.seed for run in row.runs})
