"""A benchmark's configuration file."""

import contextlib
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from mtgym.bench.plan.validation import validated
from mtgym.bench.results import Track
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.files import check_format
from mtgym.models import TransformerConfig

FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000

_Count = Annotated[int, Field(ge=0)]
_Positive = Annotated[int, Field(ge=1)]
EpisodeBudget = Literal["default"] | int

WARM_SPLIT = {"feedback": "warmup", "polish": "train", "offline": "warmup"}
"""What each track's warm start may read."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How `mle` trains a warm start from random weights."""

    task: str | None = None
    """Another task, all of whose train split it then reads."""
    steps: int | None = None
    episodes: int | None = None
    evaluations: int = 10
    seed: int = 0
    tokenizer: str | None = None
    model: TransformerConfig = field(default_factory=TransformerConfig)
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Collection:
    """How the offline track's log is sampled from the warm start."""

    episodes: int = 80_000
    samples: int = 1
    temperature: float = 0.8
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class TestEntry:
    task: str | None = None
    split: str = "test"
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class TaskEntry:
    task: str | None = None
    pair: str | None = None
    track: Track = "feedback"
    label: str = ""
    question: str = ""
    translations: bool = False
    """Whether the results file keeps the runs' test translations."""
    init: str = ""
    prefix: str | None = None
    languages: str | None = None
    prompt: str | None = None
    lora: int | None = None
    dtype: Literal["float32", "bfloat16"] | None = None
    warm_start: Recipe | None = None
    log: str | Collection | None = None
    columns: str | None = None
    decoder_class: str | None = None
    max_length: _Positive | None = None
    bleu_tokenize: str | None = None
    tests: tuple[str | TestEntry, ...] = ("test",)
    env: str | None = None
    env_options: dict[str, Any] = field(default_factory=dict)
    episodes: _Positive | None = None
    trials: _Positive | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """For every entry of `methods` that takes such a value, and does not give it itself."""
    ranges: dict[str, Any] = field(default_factory=dict)
    """With `trials`, ranges that replace each method's own for the same settings."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    settings: dict[str, Any] = field(default_factory=dict)
    choose: dict[str, Any] = field(default_factory=dict)
    """Lists of values, or with `trials` ranges. The best combination on dev is reported."""


@dataclass(frozen=True, kw_only=True)
class MethodEntry(Tuning):
    method: str = ""
    script: str = ""
    label: str = ""
    show: dict[str, Any] = field(default_factory=dict)
    """Lists of values. Each combination gets a row."""
    tasks: tuple[str, ...] = ()
    """The labels of the tasks that it enters, if not all."""
    control: bool = False
    """Whether it is a control, such as a fixed policy, which the methods have to beat."""


@dataclass(frozen=True, kw_only=True)
class Controls:
    mle: bool | Tuning = True
    self_training: bool | Tuning = True
    skyline: bool | Tuning = True
    shuffled: bool | None = None
    """Each method again, with its rewards shuffled. By default offline, and in an `env`."""


@dataclass(frozen=True, kw_only=True)
class Curve:
    """The method whose variants draw the line that BLEU is compared with, and its x-axis."""

    label: str
    against: str


@dataclass(frozen=True, kw_only=True)
class Config:
    format: int = FORMAT_VERSION
    title: str = ""
    suite: str = ""
    episodes: EpisodeBudget | None = None
    seconds: float | None = None
    seeds: tuple[_Count, ...] = (1, 2, 3)
    tuning_seeds: tuple[_Count, ...] | None = None
    trials: _Positive | None = None
    evaluations: int = 5
    rewards: tuple[str, ...] = ("bleu",)
    decode: tuple[str, ...] | None = None
    beams: tuple[_Positive, ...] | None = None
    metrics: tuple[str, ...] = ()
    select_by: str | None = None
    gold: str | None = None
    curve: Curve | None = None
    baseline: str | None = None
    logged: tuple[str, ...] = ()
    examples: _Count = 3
    device: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["float32", "bfloat16"] = "float32"
    tensorboard: bool = False
    tasks: tuple[TaskEntry, ...] = (TaskEntry(),)
    methods: tuple[MethodEntry, ...]
    controls: bool | Controls = True

    def __post_init__(self) -> None:
        require(
            (self.episodes is None) != (self.seconds is None),
            "Give one budget, above the first table: episodes or seconds.",
        )
        for name in ("seeds", "tuning_seeds", "rewards", "decode", "beams", "tasks", "methods"):
            if (values := getattr(self, name)) is not None:
                require_distinct(values, name)
        labels = [task.label for task in self.tasks]
        for label in {label for each in self.methods for label in each.tasks} - {*labels}:
            raise unknown_name("task label", label, filter(None, labels))
        require(not (self.decode and self.beams), 'Give decode or beams: 5 is "beam(5)".')
        require(
            not self.gold or self.gold != self.chooser,
            "The gold metric must choose nothing: drop select_by.",
        )

    def for_task(self, task: TaskEntry) -> "Config":
        """Return it with the task's own budget and tries, where it has any."""
        own = replace(self, trials=task.trials or self.trials)
        return replace(own, episodes=task.episodes, seconds=None) if task.episodes else own

    @property
    def chooser(self) -> str | None:
        """The metric, or `reward`, that chooses settings and checkpoints on dev.

        None leaves it to each run: `bleu`, or in an `env` the reward.
        """
        return self.select_by or ("reward" if self.gold else None)

    @property
    def chooser_in_words(self) -> str:
        """What the results say of it. It is the same for every part that is run on its own."""
        if self.chooser or all(task.env for task in self.tasks):
            return self.chooser or "reward"
        has_env = any("env" in each.settings | each.show for each in self.methods)
        is_mixed = has_env or any(task.env for task in self.tasks)
        return "BLEU, or in an env the reward" if is_mixed else "bleu"

    @property
    def decodings(self) -> tuple[str, ...]:
        return self.decode or tuple(f"beam({width})" for width in self.beams or [1])


def require_distinct(values: tuple[Any, ...], place: str) -> None:
    require(bool(values), f"{place} must not be empty.")
    require(len(set(map(repr, values))) == len(values), f"{place} holds the same value twice.")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        require(len(content) <= _MAX_BYTES, f"{path} is over the limit of {_MAX_BYTES:,} bytes.")
        text = content.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise MtgymError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise MtgymError(f"{path} is not UTF-8. Save it with the UTF-8 encoding.") from None
    require("\0" not in text, f"{path} looks like UTF-16. Save it with the UTF-8 encoding.")
    require("\r" not in text, f"{path} has lines that end in CR alone. Save it with LF or CRLF.")
    return text


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MtgymError(f"Not valid TOML: {error}.") from None


def parse_config(text: str) -> Config:
    table = parse_toml(text)
    check_format(Path("It"), table.get("format", FORMAT_VERSION), FORMAT_VERSION)
    return validated(table, Config)


@contextlib.contextmanager
def placed(place: str) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except MtgymError as error:
        raise MtgymError(f"{place}: {error}") from error
