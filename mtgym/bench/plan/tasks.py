"""Validating a configuration and expanding it into runs, before any training starts."""

import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from mtgym.bench.plan.config import Config, TaskEntry, parse_config, placed, read_text
from mtgym.bench.plan.entrants import CannotPlay
from mtgym.bench.plan.environments import Environments, task_of
from mtgym.bench.plan.inputs import named_inputs, task_inputs
from mtgym.bench.plan.jobs import Job, LogJob, StartJob, derived
from mtgym.bench.plan.rows import RowPlan, RowPlanner, track_entries
from mtgym.bench.plan.scoring import plan_scoring
from mtgym.bench.plan.starts import (
    Snapshot,
    given_warm_start,
    holds_held_out,
    plan_log,
    reading_train,
    recipe_job,
    with_file,
)
from mtgym.bench.plan.upgrade import is_format_1
from mtgym.bench.results import WARM_START, Results, spelled
from mtgym.data import Task
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.metrics import Bleu
from mtgym.models.decoder_classes import load_decoder_class
from mtgym.models.history import of_decoder
from mtgym.scoring import segmentation_for
from mtgym.training import RunFolder, RunSettings
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.start_defaults import start_of

MAX_RUNS = 10_000

_Job = TypeVar("_Job", bound=Job)


@dataclass(frozen=True)
class TaskPlan:
    label: str
    entry: TaskEntry
    task: Task
    warm_start: Job | Snapshot | str
    """The job that trains it, or its checkpoint."""
    untrained: StartJob
    rows: list[RowPlan]
    collector: LogJob | None
    """The job that writes the offline track's log, if none is given."""

    @property
    def log_job(self) -> LogJob | None:
        return self.collector and self.started(self.collector, self.collector.settings.seed)

    @property
    def leaks(self) -> tuple[str, ...]:
        """Scores on dev are right, but a report must not pass them off as held out."""
        return tuple(
            f"the test set {test.label} is dev, which chose settings and checkpoints, and tuned "
            "any beam."
            for test in self.untrained.scoring.tests
            if test.corpus.digest == self.task.split("dev").digest and self.task.name != "tiny"
        )

    def started(self, job: _Job, seed: int = 0, *, is_scored: bool = False) -> _Job:
        """A job that is ready to run, once the warm start and any log exist."""
        if job.settings.log and (collector := self.log_job):
            job = with_file(job, "log", collector.log)
        if job.settings.init is None:
            start = self.warm_start
            if not isinstance(start, str):
                start = str(RunFolder(start.folder).best if isinstance(start, Job) else start.path)
            job = with_file(job, "init", start)
        label = f"{job.label}, seed {seed}" if job.method else job.label
        settings = replace(job.settings, seed=seed, select_by=job.select_by)
        return replace(job, label=label, settings=settings, is_scored=is_scored)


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
    text = read_text(path)
    with placed(str(path)):
        config = parse_config(text)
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


def start_label(entry: TaskEntry) -> str:
    return "untrained" if entry.env else WARM_START


def _require_known(what: str, labels: Sequence[str], known: list[str]) -> None:
    for label in labels:
        if label not in known:
            raise unknown_name(what, label, dict.fromkeys(known))


def _plan_task(config: Config, entry: TaskEntry, place: str, home: Path, runs: Path) -> TaskPlan:
    config = config.for_task(entry)
    with placed(place):
        task = task_of(entry)
        for split in ("dev",) if isinstance(entry.log, str) else ("train", "dev"):
            task.split(split)
        scoring = plan_scoring(config, entry, task)
        if entry.decoder_class:
            load_decoder_class(entry.decoder_class)
        init, start = ("none", None) if entry.env else given_warm_start(entry, task, runs)
        if start:
            scoring.require_unseen(of_decoder(start.history), task)
        if (further := scoring.further_tests(task)) and task.has_split("train"):
            require_unread(reading_train(task), task, further)
        inherited = start.max_length if start and start.task == task.name else None
        bleu_tokenize = segmentation_for(task.pair, entry.bleu_tokenize, start).tokenize
        Bleu(tokenize=bleu_tokenize)
    problem = f"{re.split('[/:]', entry.env)[-1]} {spelled(entry.env_options)}" if entry.env else ""
    parts = Path(task.name).name, task.pair, problem.strip() or entry.track
    label = entry.label or " ".join(filter(None, parts))
    prefix = f"{label}: " if len(config.tasks) > 1 else ""
    shared = RunSettings(
        task=task.name,
        pair=task.pair,
        max_length=entry.max_length or inherited or task.max_length,
        bleu_tokenize=bleu_tokenize,
        decoder_class=entry.decoder_class,
        select_by=config.chooser,
        device=config.device,
        precision=config.precision,
        tensorboard=config.tensorboard,
        strict_budget=not is_format_1(runs),
    )
    untrained = StartJob(
        label=prefix + start_label(entry),
        settings=shared,
        inputs=task_inputs(task) | named_inputs(entry.decoder_class),
        home=home,
        runs=runs,
        scoring=scoring,
        skips_held_out=holds_held_out(task),
    )
    evaluated = replace(shared, evaluations=config.evaluations)
    if config.gold:  # the controls are chosen by the proxy too
        evaluated = replace(evaluated, metric=(config.gold,), reward=config.rewards[0])
    base = derived(Job, untrained, label=prefix, settings=evaluated)
    with placed(place):
        warm_start = init or recipe_job(entry, task, untrained)
        entered, collector = plan_log(config, entry, task, base)
        environments = Environments(entry, task, init if isinstance(init, str) else None)
        untrained = environments.posed(untrained, entry.env, {})
    if entry.env and len(config.rewards) == 1:  # so that its return compares with the methods'
        paid = replace(untrained.settings, reward=config.rewards[0])
        untrained = replace(untrained, settings=paid)
    kind = start_of(start) if start else "trained"
    kind = "warmup" if kind == "trained" and entry.track != "polish" else kind
    planner = RowPlanner(config, entry, kind, environments)
    rows: list[RowPlan] = []
    own_rates = kind == "huggingface" and not is_format_1(runs)  # others would damage it
    for role, each, where in track_entries(config, entry, own_rates=own_rates):
        is_entry = where.startswith("methods")
        with placed(where), contextlib.suppress(*[CannotPlay] * bool(config.suite)):
            rows += planner.rows(each, role, entered if is_entry else base, is_entry=is_entry)
    _require_labels([start_label(entry), *(row.label for row in rows)], "methods")
    taken = {name for row in rows for name in row.settings | row.candidates[0].chosen}
    if not config.suite and (unused := sorted((entry.settings | entry.ranges).keys() - taken)):
        raise MtgymError(f"{place}: no method takes the task's {', '.join(unused)}, as written.")
    labels = [row.label for row in rows if row.role == "method"]
    if config.baseline not in (None, *labels):
        raise unknown_name("baseline", config.baseline, labels)
    return TaskPlan(label, entry, task, warm_start, untrained, rows, collector)


def _require_bounded(config: Config) -> None:
    runs = 0
    for task in config.tasks:
        trials = config.for_task(task).trials
        for _, entry, _ in track_entries(config, task):
            chosen = [range(trials)] if trials else entry.choose.values()
            options = (
                each for v in entry.show.values() if isinstance(v, dict) for each in v.values()
            )
            lists = [*entry.show.values(), *options, *chosen, list(config.rewards)]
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
