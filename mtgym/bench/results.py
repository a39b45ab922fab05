"""A benchmark's results: all that a report needs, without checkpoints and without test sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mtgym.bench.config import Track
from mtgym.metrics.base import FloatArray

FORMAT_VERSION = 2
CHECKPOINTS = ("last", "best")
CORE_METRICS = ("bleu", "chrf", "ter")
"""Always reported. Their statistics are stored, since every release has their formulas."""
WARM_START = "warm start"
OWN_DECODING = "own"
"""That of a script's policy, whose translations stand under every decoding."""

Role = Literal["start", "control", "skyline", "method"]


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
    """One seed of one row."""

    seed: int
    steps: int
    episodes: int
    reward_calls: int
    seconds: float
    curve: dict[str, tuple[float | None, ...]]
    """At each evaluation: `episodes`, `seconds`, `dev_bleu` and further `dev_` figures."""
    logged: dict[str, float]
    entropy: dict[str, float]
    warnings: tuple[str, ...]
    own_decoding: str | None
    """The beam that it was tuned for, or `own` for a script's policy."""
    test: dict[str, dict[str, dict[str, dict[str, Any]]]]
    """By test set, decoding, checkpoint and metric: which variant of each sentence it wrote."""


@dataclass(frozen=True, kw_only=True)
class Try:
    """One combination of the settings that are chosen on dev."""

    settings: dict[str, Any]
    dev_score: float | None
    """By `select_by`. None if one of its runs failed."""


@dataclass(frozen=True, kw_only=True)
class Example:
    change: Literal["better", "worse"]
    source: str
    before: str
    after: str
    reference: str


@dataclass(frozen=True, kw_only=True)
class Row:
    """A method, a script, a control or the warm start, with its runs."""

    label: str
    role: Role
    method: str | None
    settings: dict[str, Any]
    """As configured, with the chosen ones."""
    reads_references: bool
    budget: tuple[str, float] | None = None
    """Its unit and amount. The warm start has none."""
    identity: str = ""
    """A hash of its code, settings and data, or of the warm start's file. Format 1 has none."""
    trials: tuple[Try, ...] = ()
    runs: tuple[Run, ...] = ()
    """Those that have finished. Empty if any failed: the survivors would flatter the method."""
    failed_seeds: tuple[int, ...] = ()
    examples: tuple[Example, ...] = ()

    @property
    def is_shuffled(self) -> bool:
        """Whether it is a method as its own control."""
        return self.role == "control" and bool(self.settings.get("shuffle_rewards"))

    @property
    def own_decoding(self) -> str | None:
        return self.runs[0].own_decoding if self.runs else None

    @property
    def tuned_decoding(self) -> str | None:
        return None if self.own_decoding == OWN_DECODING else self.own_decoding


@dataclass(frozen=True, kw_only=True)
class MetricResults:
    signature: str
    higher_is_better: bool
    variants: Any
    """For each sentence, the distinct rows among all its translations.

    A row is the statistics of a core metric, and for any other the sentence's contribution to
    the corpus score, so that a report needs none of the user's code.
    """


@dataclass(frozen=True, kw_only=True)
class TestResults:
    sentences: int
    digest: str
    """Of the test set's text. Format 1 has none."""
    metrics: dict[str, MetricResults]


@dataclass(frozen=True, kw_only=True)
class TaskResults:
    label: str
    track: Track
    rows: tuple[Row, ...]
    """The warm start comes first."""
    tests: dict[str, TestResults]
    leaks: tuple[str, ...] = ()
    """Warnings that test or dev was trained on."""

    @property
    def budgets(self) -> set[tuple[str, float]]:
        return {row.budget for row in self.rows if row.budget}

    @property
    def tries(self) -> dict[str, int]:
        """How many settings each method and control tried. A log-linear one fits dev by itself."""
        rows = (r for r in self.rows if r.role in ("method", "control") and not r.tuned_decoding)
        return {row.label: max(len(row.trials), 1) for row in rows}

    @property
    def has_unequal_tuning(self) -> bool:
        """Whether a method had more tries than another method or a control."""
        methods, tries = {row.label for row in self.rows if row.role == "method"}, self.tries
        return any(tries[label] > min(tries.values()) for label in methods & tries.keys())

    def statistics(
        self, run: Run, test: str, decoding: str, checkpoint: str, metric: str
    ) -> FloatArray:
        """(N, width) the rows of this run's translations."""
        variants = self.tests[test].metrics[metric].variants
        pairs = zip(variants, run.test[test][decoding][checkpoint][metric], strict=True)
        return np.array([rows[index] for rows, index in pairs], np.float64)


@dataclass(frozen=True, kw_only=True)
class Results:
    """What `run_benchmark` and `load_results` return."""

    format: int = FORMAT_VERSION
    title: str
    config: str
    versions: dict[str, str]
    seeds: tuple[int, ...]
    decodings: tuple[str, ...]
    select_by: str = "bleu"
    baseline: str | None = None
    """The label of the row that all other methods are compared with."""
    logged: tuple[str, ...]
    """Which of what the methods logged is to be shown."""
    failures: dict[str, str]
    tasks: tuple[TaskResults, ...]

    def missing_seeds(self, row: Row) -> list[int]:
        """Those whose runs have not finished yet."""
        if row.failed_seeds or (row.role == "start" and row.runs):
            return []
        return sorted({*self.seeds} - {run.seed for run in row.runs})


class Variants:
    """Numbers the distinct rows of each sentence, in the order in which they are met."""

    def __init__(self, sentences: int) -> None:
        self._known: list[dict[tuple[float, ...], int]] = [{} for _ in range(sentences)]

    def number(self, rows: list[list[float]]) -> list[int]:
        pairs = zip(self._known, map(tuple, rows), strict=True)
        return [known.setdefault(row, len(known)) for known, row in pairs]

    def listed(self) -> list[list[list[float]]]:
        return [
            [[int(value) if value % 1 == 0 else value for value in row] for row in known]
            for known in self._known
        ]
