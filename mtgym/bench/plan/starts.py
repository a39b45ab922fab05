"""Where a benchmark's task starts from: a given checkpoint, or the job that trains one."""

import hashlib
from dataclasses import dataclass, fields, replace
from pathlib import Path

import torch

from mtgym.bench.plan.config import WARM_SPLIT, Recipe, TaskEntry
from mtgym.bench.plan.inputs import decoder_inputs, task_inputs
from mtgym.bench.plan.jobs import Job, code_of
from mtgym.bench.table_types import field_hints, typed_keys
from mtgym.data import Task, load_task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import require
from mtgym.models.checkpoint import SHIPPED, Checkpoint, find_checkpoint
from mtgym.models.huggingface.loading import is_huggingface, resolved_name
from mtgym.models.huggingface.opening import Opening
from mtgym.training import load_method
from mtgym.training.runs.provenance import has_read_train

_SHIPPED_FOR = {"feedback": "pretrained", "polish": "pretrained-full", "offline": "pretrained"}


@dataclass(frozen=True)
class Snapshot:
    """`hf:NAME` as a checkpoint file, so that every run starts from the same weights."""

    name: str
    pair: str | None
    opening: Opening
    path: Path

    def open(self) -> Checkpoint:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # for an adapter. Runs are named after the file's content.
            return Checkpoint.load(self.name, pair=self.pair, **vars(self.opening))

    def save(self) -> None:
        self.open().save(self.path)


def given_warm_start(
    entry: TaskEntry, task: Task, runs: Path
) -> tuple[Snapshot | str, Checkpoint] | tuple[None, None]:
    """Where the runs will find it, and the model itself. Nothing if it has to be trained."""
    require(not (entry.init and entry.warm_start), "Give init or warm_start, not both.")
    require(entry.init != "none", 'To start a method from nothing, give it settings.init = "none".')
    opening = Opening(**{each.name: getattr(entry, each.name) for each in fields(Opening)})
    init: Snapshot | str
    if is_huggingface(entry.init):
        require(not entry.decoder_class, f"{entry.init} brings its own decoder: drop the class.")
        opening.require_trainable()
        key = hashlib.sha256(repr((entry.init, task.pair, opening)).encode()).hexdigest()[:12]
        path = runs / f"start-{key}.safetensors"
        init = Snapshot(resolved_name(entry.init), task.pair, opening, path)
        start = replace(init.open(), task=task.name)
    else:
        opening.require_unused(entry.init or "the track's warm start")
        is_bundled = (task.name, task.pair) == (DEFAULT_TASK, "es-en")
        if not entry.init and (entry.warm_start or not is_bundled):
            return None, None
        init = entry.init or _SHIPPED_FOR[entry.track]
        init = init if init in SHIPPED else str(find_checkpoint(init).resolve())
        start = Checkpoint.load(init, decoder_class=entry.decoder_class)
    require(
        entry.track == "polish" or not (entry.init and has_read_train(start, task)),
        f'{entry.init} has read all the references of train, so it needs track = "polish". '
        "For the feedback track, train a warm start with --split warmup.",
    )
    return init, start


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
