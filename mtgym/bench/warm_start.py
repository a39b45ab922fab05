"""Where a benchmark's task starts from: a given checkpoint, or the job that trains one."""

from dataclasses import replace

from mtgym.bench.config import WARM_SPLIT, Recipe, TaskEntry
from mtgym.bench.inputs import decoder_inputs, task_inputs
from mtgym.bench.planned_run import Job, code_of
from mtgym.bench.table_types import field_hints, typed_keys
from mtgym.data import Task, load_task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import require
from mtgym.models.checkpoint import SHIPPED, find_checkpoint
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.training import load_method
from mtgym.training.provenance import has_read_train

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
        entry.track == "polish" or not (entry.init and has_read_train(entry.init, task)),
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
    split = WARM_SPLIT[entry.track]
    if recipe.task and (other := load_task(recipe.task, task.pair)).name != task.name:
        task, split = other, "train"
        moved = replace(base.settings, task=task.name, max_length=task.max_length)
        inputs = task_inputs(task) | decoder_inputs(entry.decoder_class)
        base = replace(base, settings=moved, inputs=inputs)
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
        settings=replace(base.settings, init="none", split=split, select_by="bleu", **settings),
    )
