"""Where a benchmark's task starts from: a given checkpoint, or the job that trains one."""

from dataclasses import replace

from mtgym.bench.config import WARM_SPLIT, Recipe, TaskEntry
from mtgym.bench.planned_run import Job, code_of
from mtgym.bench.table_types import field_hints, typed_keys
from mtgym.data import Task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import require
from mtgym.models.checkpoint import SHIPPED, find_checkpoint
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.training import RunFolder, load_method

_SHIPPED_FOR = {"feedback": "pretrained", "polish": "pretrained-full"}


def given_warm_start(entry: TaskEntry, task: Task) -> str | None:
    require(not (entry.init and entry.warm_start), "Give init or warm_start, not both.")
    require(entry.init != "none", 'To start a method from nothing, give it settings.init = "none".')
    require(
        not is_huggingface(entry.init),
        "init takes a file, so that every run is sure to start from the same weights. Make one "
        f"with Checkpoint.load({entry.init!r}, pair={task.pair!r}).save('start.safetensors').",
    )
    require(
        entry.track == "polish" or not (entry.init and _has_read_train(entry.init)),
        f'{entry.init} has read all the references of train, so it needs track = "polish". '
        "For the feedback track, train a warm start with --split warmup.",
    )
    if entry.init:
        return entry.init if entry.init in SHIPPED else str(find_checkpoint(entry.init).resolve())
    is_bundled = (task.name, task.pair) == (DEFAULT_TASK, "es-en")
    return _SHIPPED_FOR[entry.track] if is_bundled and not entry.warm_start else None


def recipe_job(entry: TaskEntry, task: Task, base: Job) -> Job:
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
        settings=replace(base.settings, init="none", split=WARM_SPLIT[entry.track], **settings),
    )


def _has_read_train(init: str) -> bool:
    """As far as can be told: a bare checkpoint does not say."""
    if init in SHIPPED or not RunFolder(init).exists():
        return init == _SHIPPED_FOR["polish"]
    run = RunFolder(init).description()
    reads_all = run.get("reads_references") and run["settings"]["split"] == "train"
    return bool(reads_all) and run.get("family") != "log-linear"
