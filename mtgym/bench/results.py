"""`results.json.xz`: all that a report needs, without checkpoints and without the test set."""

import json
import lzma
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mtgym.bench.config import Track
from mtgym.bench.table_types import typed
from mtgym.errors import MtgymError, require
from mtgym.files import check_format, write_atomically
from mtgym.metrics import Bleu, Chrf, Metric, Ter
from mtgym.metrics.base import FloatArray

FORMAT_VERSION = 1
FILE_NAME = "results.json.xz"
CHECKPOINTS = ("last", "best")
WARM_START = "warm start"

Role = Literal["start", "control", "skyline", "method"]


def metrics_for(bleu_tokenize: str = "13a") -> dict[str, Metric]:
    return {"bleu": Bleu(tokenize=bleu_tokenize), "chrf": Chrf(), "ter": Ter()}


def spelled(settings: Mapping[str, Any]) -> str:
    """Settings as a label, such as `lr=0.001 shaping=none`."""

    def spell(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(spell, value)) or "none"
        return str(value).lower() if value is None or isinstance(value, bool) else str(value)

    return " ".join(f"{name}={spell(value)}" for name, value in settings.items())


@dataclass(frozen=True, kw_only=True)
class Curve:
    episodes: tuple[int, ...]
    seconds: tuple[float, ...]
    dev_bleu: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Run:
    seed: int
    steps: int
    episodes: int
    reward_calls: int
    seconds: float
    curve: Curve
    logged: dict[str, float]
    entropy: dict[str, float]
    warnings: tuple[str, ...]
    tuned_beam: int | None
    test: dict[str, dict[str, Any]]
    """For each beam and checkpoint, which of each sentence's `variants` it wrote."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    settings: dict[str, Any]
    dev_bleu: float | None
    """None if one of its runs failed."""


@dataclass(frozen=True, kw_only=True)
class Example:
    change: Literal["better", "worse"]
    source: str
    before: str
    after: str
    reference: str


@dataclass(frozen=True, kw_only=True)
class Row:
    label: str
    role: Role
    method: str | None
    settings: dict[str, Any]
    """As configured, with the chosen ones."""
    reads_references: bool
    budget: tuple[str, float] | None = None
    """Its unit and amount. The warm start has none."""
    trials: tuple[Trial, ...] = ()
    runs: tuple[Run, ...] = ()
    """Empty if any seed failed: the survivors' mean would flatter the method."""
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskResults:
    label: str
    track: Track
    signatures: dict[str, str]
    rows: tuple[Row, ...]
    variants: Any
    """For each test sentence, the distinct rows of statistics among all its translations."""
    leaks: tuple[str, ...] = ()
    """Warnings that test or dev was trained on."""

    @property
    def budgets(self) -> set[tuple[str, float]]:
        return {row.budget for row in self.rows if row.budget}

    def statistics(self, run: Run, beam: int, checkpoint: str) -> dict[str, FloatArray]:
        """(N, width) for each metric."""
        pairs = zip(self.variants, run.test[str(beam)][checkpoint], strict=True)
        rows = np.array([variants[index] for variants, index in pairs], np.float64)
        metrics = metrics_for()
        ends = np.cumsum([metric.width for metric in metrics.values()])
        return dict(zip(metrics, np.split(rows, ends[:-1], axis=1), strict=True))


@dataclass(frozen=True, kw_only=True)
class Results:
    format: int = FORMAT_VERSION
    title: str
    config: str
    versions: dict[str, str]
    seeds: tuple[int, ...]
    beams: tuple[int, ...]
    logged: tuple[str, ...]
    """Which of what the methods logged is to be shown."""
    failures: dict[str, str]
    tasks: tuple[TaskResults, ...]

    def save(self, folder: Path) -> None:
        content = json.dumps(asdict(self), separators=(",", ":"), default=str)
        write_atomically(folder / FILE_NAME, lzma.compress(content.encode()))

    @classmethod
    def load(cls, folder: Path) -> "Results":
        path = folder / FILE_NAME
        require(path.is_file(), f"No {FILE_NAME} in {folder}. `mtgym bench` writes it at its end.")
        try:
            content = json.loads(lzma.decompress(path.read_bytes()))
            found = content["format"]
        except (lzma.LZMAError, ValueError, KeyError, TypeError) as error:
            raise MtgymError(f"{path} is damaged ({error}).") from error
        check_format(path, found, FORMAT_VERSION)
        try:
            return typed(content, cls, "")
        except MtgymError as error:
            raise MtgymError(f"{path} is damaged: {error}") from error
