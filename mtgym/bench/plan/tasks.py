"""Validating a configuration and expanding it into runs, before any training starts."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mtgym.bench.plan import config as configuration
from mtgym.bench.plan.config import Config, TaskEntry, placed
from mtgym.bench.plan.inputs import decoder_inputs, task_inputs
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.offline_track import plan_log, with_log_file
from mtgym.bench.plan.rows import RowPlan, plan_rows, track_entries
from mtgym.bench.plan.scoring import Scoring, plan_scoring
from mtgym.bench.plan.starts import Snapshot, given_warm_start, recipe_job
from mtgym.bench.results import WARM_START, Results
from mtgym.data import Task, load_task
from mtgym.errors import require, unknown_name
from mtgym.metrics import Bleu
from mtgym.models.checkpoint import SHIPPED
from mtgym.scoring import segmentation_for
from mtgym.training import RunFolder, RunSettings
from mtgym.training.runs.leaks import leaks, readable

MAX_RUNS = 10_000


@dataclass(frozen=True)
class TaskPlan:
    label: str
    entry: TaskEntry
    task: Task
    warm_start: Job | Snapshot | str
    """The job that trains it, or its checkpoint."""
    untrained: Job
    rows: list[RowPlan]
    leaks: tuple[str, ...]
    collector: Job | None
    """The job that writes the offline track's log, if none is given."""

    @property
    def log_job(self) -> Job | None:
        return self.collector and self.started(self.collector, self.collector.settings.seed)

    def started(self, job: Job, seed: int = 0, *, is_scored: bool = False) -> Job:
        """A job that is ready to run, once the warm start and any log exist."""
        if job.settings.log and (collector := self.log_job):
            job = with_log_file(job, collector.files.log)
        settings, inputs, init = replace(job.settings, seed=seed), job.inputs, self.warm_start
        if settings.init is None:
            if not isinstance(init, str):
                init = str(RunFolder(init.folder).best if isinstance(init, Job) else init.path)
            settings = replace(settings, init=init)
            inputs = inputs if init in SHIPPED else inputs | {init: (Path(init),)}
        label = f"{job.label}, seed {seed}" if job.method else job.label
        return replace(job, label=label, settings=settings, inputs=inputs, is_scored=is_scored)


@dataclass(frozen=True)
class Plan:
    title: str
    text: str
    config: Config
    tasks: list[TaskPlan]
    shipped: Results | None = None
    """A suite's results, which the planned rows join."""


def make_plan(path: Path, runs: Path, tasks: Sequence[str] = (), only: Sequence[str] = ()) -> Plan:
    """Plan a file's benchmark, or its tasks and rows of these labels."""
    text = configuration.read_text(path)
    with placed(str(path)):
        config = configuration.parse_config(text)
    return plan_config(config, text, path, runs, tasks, only)


def plan_config(
    config: Config, text: str, path: Path, runs: Path, tasks: Sequence[str], only: Sequence[str]
) -> Plan:
    """Paths in the configuration are relative to the folder of `path`."""
    home = path.resolve().parent
    with placed(str(path)), contextlib.chdir(home):
        _require_bounded(config)
        planned = [
            _plan_task(config, entry, f"tasks[{number}]", home, runs)
            for number, entry in enumerate(config.tasks, 1)
            if not (tasks and entry.label) or entry.label in tasks  # it may need a download
        ]
        _require_labels([task.label for task in planned], "tasks")
    named = [entry.label for entry in config.tasks if entry.label]
    _require_known("task", tasks, [*named, *(task.label for task in planned)])
    planned = [task for task in planned if not tasks or task.label in tasks]
    _require_known("row", only, [row.label for task in planned for row in task.rows])
    if only:
        planned = [replace(t, rows=[row for row in t.rows if row.label in only]) for t in planned]
    return Plan(config.title or path.stem, text, config, planned)


def _require_known(what: str, labels: Sequence[str], known: list[str]) -> None:
    for label in labels:
        if label not in known:
            raise unknown_name(what, label, dict.fromkeys(known))


def _plan_task(config: Config, entry: TaskEntry, place: str, home: Path, runs: Path) -> TaskPlan:
    with placed(place):
        task = load_task(entry.task, entry.pair)
        for split in ("dev",) if isinstance(entry.log, str) else ("train", "dev"):
            task.split(split)
        scoring = plan_scoring(config, entry, task)
        require(entry.max_length is None or entry.max_length >= 1, "max_length must be positive.")
        code = decoder_inputs(entry.decoder_class)
        init, start = given_warm_start(entry, task, runs)
        inherited = start.max_length if start and start.task == task.name else None
        bleu_tokenize = segmentation_for(task.pair, entry.bleu_tokenize, start).tokenize
        Bleu(tokenize=bleu_tokenize)
    label = entry.label or " ".join(filter(None, (Path(task.name).name, task.pair, entry.track)))
    prefix = f"{label}: " if len(config.tasks) > 1 else ""
    shared = RunSettings(
        task=task.name,
        pair=task.pair,
        max_length=entry.max_length or inherited or task.max_length,
        bleu_tokenize=bleu_tokenize,
        decoder_class=entry.decoder_class,
        select_by=config.select_by,
        device=config.device,
        precision=config.precision,
        tensorboard=config.tensorboard,
    )
    untrained = Job(
        label=prefix + WARM_START,
        method=None,
        settings=shared,
        inputs=task_inputs(task) | code,
        home=home,
        runs=runs,
        scoring=scoring,
    )
    with placed(place):
        warm_start = init or recipe_job(entry, task, untrained)
    evaluated = replace(shared, evaluations=config.evaluations)
    base = replace(untrained, label=prefix, settings=evaluated)
    with placed(place):
        entered, collector = plan_log(config, entry, base)
    rows = [
        row
        for role, each, where in track_entries(config, entry)
        for row in plan_rows(
            each, role, where, config, entry, entered if role == "method" else base
        )
    ]
    _require_labels([WARM_START, *(row.label for row in rows)], "methods")
    labels = [row.label for row in rows if row.role == "method"]
    if config.baseline not in (None, *labels):
        raise unknown_name("baseline", config.baseline, labels)
    found = tuple(_leaks(task, entry.init, scoring))
    return TaskPlan(label, entry, task, warm_start, untrained, rows, found, collector)


def _leaks(task: Task, init: str, scoring: Scoring) -> Iterator[str]:
    own = {
        corpus.digest
        for name in task.main_split_names
        if name.startswith("test") and (corpus := readable(task, name))
    }
    further = {f"test set {t.label}": t.corpus for t in scoring.tests if t.corpus.digest not in own}
    yield from leaks(task.with_splits(further), init)
    for name, corpus in further.items():
        if corpus.digest == task.split("dev").digest:
            yield f"the {name} is dev, which chose settings and checkpoints, and tuned any beam."


def _require_bounded(config: Config) -> None:
    runs = 0
    for task in config.tasks:
        for _, entry, _ in track_entries(config, task):
            chosen = [range(config.trials)] if config.trials else entry.choose.values()
            lists = [*entry.show.values(), *chosen, list(config.rewards)]
            combinations = math.prod(len(each) for each in lists if isinstance(each, list | range))
            runs += combinations * max(len(config.seeds), len(config.tuning_seeds or ()))
        require(runs <= MAX_RUNS, f"The grid has more than the limit of {MAX_RUNS:,} runs.")


def _require_labels(labels: list[str], what: str) -> None:
    seen = set()
    for label in labels:
        require(
            label not in seen,
            f"Two {what} are called {label!r}. Give one a label."
            + " The track's controls are added already." * (label == "self-training"),
        )
        seen.add(label)
