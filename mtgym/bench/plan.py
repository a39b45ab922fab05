"""From a configuration to its rows and jobs. Whatever can be refused is refused here."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from mtgym.bench import config as configuration
from mtgym.bench.config import Config, Controls, Episodes, MethodEntry, Recipe, TaskEntry, Tuning
from mtgym.bench.inputs import setting_inputs, task_inputs
from mtgym.bench.job import Job, code_of
from mtgym.bench.results import WARM_START, Role, spelled
from mtgym.bench.typed import field_hints, typed_keys
from mtgym.data import Task, load_task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs import make_reward, make_shaping
from mtgym.errors import MtgymError, require
from mtgym.metrics import Bleu
from mtgym.models import Checkpoint
from mtgym.models.checkpoint import SHIPPED, find_checkpoint
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.search import load_features
from mtgym.training import Method, RunFolder, RunSettings, load_method

MAX_RUNS = 10_000

_SHIPPED_FOR = {"feedback": "pretrained", "polish": "pretrained-full"}
_WARM_SPLIT = {"feedback": "warmup", "polish": "train"}
# mle's default rate is for random weights. It would damage a warm start, and flatter its rivals.
_CONTROL_RATES = [1e-4, 1e-3]
_BUDGET_HINTS = {"steps": int, "episodes": Episodes, "seconds": float}
_TRACK_HINTS = {
    "reward": str,
    "shaping": str | None,
    "wrapper": tuple[str, ...],
    "split": Literal["train", "warmup"],
    "init": Literal["warm-start", "none"],
}
_RUN_HINTS = _BUDGET_HINTS | _TRACK_HINTS


@dataclass(frozen=True)
class Candidate:
    chosen: dict[str, Any]
    """Its values of the settings that are chosen on dev."""
    reads_references: bool
    job: Job
    """Without its seed, and with `init` left open if it takes the task's warm start."""


@dataclass(frozen=True)
class RowPlan:
    label: str
    role: Role
    method: str
    settings: dict[str, Any]
    candidates: list[Candidate]


@dataclass(frozen=True)
class TaskPlan:
    label: str
    entry: TaskEntry
    task: Task
    warm_start: Job | str
    """The job that trains it, or its checkpoint."""
    untrained: Job
    rows: list[RowPlan]

    def started(self, job: Job, seed: int = 0, beams: tuple[int, ...] = ()) -> Job:
        """A job that is ready to run, once the warm start exists."""
        settings, inputs, init = replace(job.settings, seed=seed), job.inputs, self.warm_start
        if settings.init is None:
            init = init if isinstance(init, str) else str(RunFolder(init.folder).best)
            settings = replace(settings, init=init)
            inputs = inputs if init in SHIPPED else inputs | {init: (Path(init),)}
        label = f"{job.label}, seed {seed}" if job.method else job.label
        return replace(job, label=label, settings=settings, inputs=inputs, beams=beams)


@dataclass(frozen=True)
class Plan:
    text: str
    config: Config
    tasks: list[TaskPlan]


def make_plan(path: Path, runs: Path) -> Plan:
    """Paths in the file are relative to its folder."""
    text, home = configuration.read_text(path), path.resolve().parent
    with _placed(str(path)), contextlib.chdir(home):
        config = configuration.parse_config(text)
        _require_bounded(config)
        tasks = [
            _plan_task(config, entry, f"tasks[{number}]", home, runs)
            for number, entry in enumerate(config.tasks, 1)
        ]
        _require_labels([task.label for task in tasks], "tasks")
    return Plan(text, config, tasks)


def _plan_task(config: Config, entry: TaskEntry, place: str, home: Path, runs: Path) -> TaskPlan:
    with _placed(place):
        task = load_task(entry.task, entry.pair)
        for split in ("train", "dev", "test"):
            task.split(split)
        Bleu(tokenize=entry.bleu_tokenize)
        require(entry.max_length is None or entry.max_length >= 1, "max_length must be positive.")
        init = _given_warm_start(entry, task)
        start = Checkpoint.load(init) if init else None
        inherited = start.max_length if start and start.task == task.name else None
    label = entry.label or " ".join(filter(None, (Path(task.name).name, task.pair, entry.track)))
    prefix = f"{label}: " if len(config.tasks) > 1 else ""
    shared = RunSettings(
        task=task.name,
        pair=task.pair,
        max_length=entry.max_length or inherited or task.max_length,
        bleu_tokenize=entry.bleu_tokenize,
        device=config.device,
        precision=config.precision,
        tensorboard=config.tensorboard,
    )
    untrained = Job(
        label=prefix + WARM_START,
        method=None,
        settings=shared,
        inputs=task_inputs(task),
        home=home,
        runs=runs,
    )
    with _placed(place):
        warm_start = init or _recipe_job(entry, task, untrained)
    evaluated = replace(shared, evaluations=config.evaluations)
    base = replace(untrained, label=prefix, settings=evaluated)
    rows = [
        row
        for role, method, where in _entries(config, entry)
        for row in _plan_rows(method, role, where, config, entry, base)
    ]
    _require_labels([WARM_START, *(row.label for row in rows)], "methods")
    return TaskPlan(label, entry, task, warm_start, untrained, rows)


def _given_warm_start(entry: TaskEntry, task: Task) -> str | None:
    require(not (entry.init and entry.warm_start), "Give init or warm_start, not both.")
    require(entry.init != "none", 'To start a method from nothing, give it settings.init = "none".')
    require(
        (entry.init, entry.track) != (_SHIPPED_FOR["polish"], "feedback"),
        f'{entry.init} has read all the references of train, so it needs track = "polish".',
    )
    require(
        not is_huggingface(entry.init),
        "init takes a file, so that every run is sure to start from the same weights. Make one "
        f"with Checkpoint.load({entry.init!r}, pair={task.pair!r}).save('start.safetensors').",
    )
    if entry.track == "feedback" and entry.init and RunFolder(entry.init).exists():
        run = RunFolder(entry.init).description()
        reads_all = run.get("reads_references") and run["settings"]["split"] == "train"
        require(
            not reads_all or run.get("family") == "log-linear",
            f'{entry.init} has read all the references of train, so it needs track = "polish".',
        )
    if entry.init:
        return entry.init if entry.init in SHIPPED else str(find_checkpoint(entry.init).resolve())
    is_bundled = (task.name, task.pair) == (DEFAULT_TASK, "es-en")
    return _SHIPPED_FOR[entry.track] if is_bundled and not entry.warm_start else None


def _recipe_job(entry: TaskEntry, task: Task, base: Job) -> Job:
    recipe, kind = entry.warm_start or Recipe(), load_method("mle")
    own = typed_keys(recipe.settings, field_hints(kind), "warm_start.settings")
    if recipe.tokenizer:
        task.tokenizer(recipe.tokenizer)
    names = ("steps", "episodes", "evaluations", "seed", "tokenizer", "model")
    settings = {name: getattr(recipe, name) for name in names}
    return replace(
        base,
        label=f"{base.label} (mle)",
        method="mle",
        method_settings=own,
        code=code_of(kind, kind(**own).settings()),
        settings=replace(base.settings, init="none", split=_WARM_SPLIT[entry.track], **settings),
    )


def _entries(config: Config, task: TaskEntry) -> Iterator[tuple[Role, MethodEntry, str]]:
    """The track's controls, then the methods."""
    controls = Controls() if config.controls is True else config.controls
    defaults: dict[str, tuple[Role, str, str, str]] = {
        "mle": ("control", "more mle", "mle", _WARM_SPLIT[task.track]),
        "self_training": ("control", "self-training", "self-training", "train"),
        "skyline": ("skyline", "skyline (mle)", "mle", "train"),
    }
    for name, (role, label, method, split) in defaults.items():
        given = controls and getattr(controls, name)
        if not given or (role == "skyline" and task.track == "polish"):
            continue
        tuning = given if isinstance(given, Tuning) else Tuning()
        needs_rate = name == "mle" and "lr" not in tuning.settings
        choose = ({"lr": _CONTROL_RATES} if needs_rate else {}) | tuning.choose
        fixed = sorted(_TRACK_HINTS.keys() & {*tuning.settings, *choose})
        require(not fixed, f"controls.{name}: the track sets a control's {', '.join(fixed)}.")
        settings = tuning.settings | {"split": split}
        entry = MethodEntry(method=method, label=label, settings=settings, choose=choose)
        yield role, entry, f"controls.{name}"
    for number, entry in enumerate(config.methods, 1):
        yield "method", entry, f"methods[{number}]"


def _plan_rows(
    entry: MethodEntry, role: Role, place: str, config: Config, task: TaskEntry, base: Job
) -> Iterator[RowPlan]:
    with _placed(place):
        kind = load_method(entry.method)
        own = field_hints(kind)
        clashes = sorted(own.keys() & _RUN_HINTS.keys())
        require(not clashes, f"{entry.method} has settings that every run has already: {clashes}.")
        hints = own | _RUN_HINTS
        lists = {name: tuple[hint, ...] for name, hint in hints.items()}  # type: ignore[valid-type]
        fixed = typed_keys(entry.settings, hints, "settings")
        show = typed_keys(entry.show, lists, "show")
        choose = typed_keys(entry.choose, lists, "choose")
        names = [*fixed, *show, *choose]
        twice = sorted({name for name in names if names.count(name) > 1})
        require(not twice, f"Put {', '.join(twice)} in only one of settings, show and choose.")
        if role == "method" and "reward" not in names:
            if len(config.rewards) > 1:
                show["reward"] = config.rewards
            else:
                (fixed["reward"],) = config.rewards
        if "feature_split" in own and "feature_split" not in names:
            fixed["feature_split"] = _WARM_SPLIT[task.track]
        budget = {} if _BUDGET_HINTS.keys() & names else _shared_budget(config, role)

        for shown in _combinations(show):
            name = entry.label or entry.method.rpartition(":")[2]
            label = f"{name} {spelled(shown)}".strip()
            job = replace(base, label=base.label + label, method=entry.method)
            candidates = [
                _candidate(job, budget | fixed | shown, chosen, task)
                for chosen in _combinations(choose)
            ]
            yield RowPlan(label, role, entry.method, fixed | shown, candidates)


def _shared_budget(config: Config, role: Role) -> dict[str, Any]:
    if config.episodes == "default" and role != "method":  # mle's own is for random weights
        return {"episodes": Method.default_episodes}
    return {"episodes": config.episodes, "seconds": config.seconds}


def _candidate(
    base: Job, given: dict[str, Any], chosen: dict[str, Any], task: TaskEntry
) -> Candidate:
    own = given | chosen
    changes = {name: own.pop(name) for name in _RUN_HINTS if name in own}
    if changes.pop("init", None) == "none":
        recipe = task.warm_start or Recipe()
        changes |= {"init": "none", "tokenizer": recipe.tokenizer, "model": recipe.model}
    kind = load_method(str(base.method))
    if changes.get("episodes") == "default":
        changes["episodes"] = kind.default_episodes
    settings = replace(base.settings, **changes)
    try:
        method = kind(**own)
    except (TypeError, ValueError) as error:  # a setting without a default, or a user's own check
        raise MtgymError(str(error)) from error
    if method.family == "log-linear":
        load_features(own.get("feature", ()))
    make_shaping(settings.shaping, make_reward(settings.reward))
    job = replace(
        base,
        label=f"{base.label} {spelled(chosen)}".strip(),
        method_settings=own,
        code=code_of(kind, method.settings()),
        settings=settings,
        inputs=base.inputs | setting_inputs(str(base.method), method.settings(), settings),
    )
    return Candidate(chosen, method.reads_references, job)


def _combinations(lists: dict[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    for name, values in lists.items():
        configuration.require_distinct(values, name)
    for values in itertools.product(*lists.values()):
        yield dict(zip(lists, values, strict=True))


def _require_bounded(config: Config) -> None:
    runs = 0
    for task in config.tasks:
        for _, entry, _ in _entries(config, task):
            lists = [*entry.show.values(), *entry.choose.values(), list(config.rewards)]
            combinations = math.prod(len(each) for each in lists if isinstance(each, list))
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


@contextlib.contextmanager
def _placed(place: str) -> Iterator[None]:
    try:
        yield
    except MtgymError as error:
        raise MtgymError(f"{place}: {error}") from error
