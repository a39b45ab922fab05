"""What a task's runs start from: a warm start and any log, given or made by a job."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch

from mtgym.bench.plan.config import WARM_SPLIT, Collection, Config, Recipe, TaskEntry
from mtgym.bench.plan.inputs import named_inputs, setting_inputs, sources_of, task_inputs
from mtgym.bench.plan.jobs import Job, LogJob, MethodJob, derived
from mtgym.bench.plan.upgrade import is_format_1
from mtgym.bench.plan.validation import field_hints, validated
from mtgym.bench.results import spelled
from mtgym.data import Task, load_task
from mtgym.data.dataset import held_out_sources
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.errors import MtgymError, require
from mtgym.models.checkpoint import Checkpoint
from mtgym.models.checkpoint_files import SHIPPED, find_checkpoint
from mtgym.models.history import TrainedOn
from mtgym.models.huggingface.loading import is_huggingface, resolved_name
from mtgym.models.huggingface.opening import Opening
from mtgym.models.storage import digest
from mtgym.rewards import make_reward
from mtgym.training import load_method
from mtgym.training.offline.collect import require_collectable
from mtgym.training.offline.logged_feedback import LOG_SPLIT, Log
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.provenance import has_read_train, sources_alone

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
        """Write the file. One of an earlier release stays, unless the model has changed since."""
        model = self.open()
        if is_format_1(self.path.parent) and self.path.exists():
            with suppress(MtgymError):  # an adapter's base has changed
                saved = Checkpoint.load(self.path).decoder.state_dict()
                if digest(saved) == digest(model.decoder.state_dict()):
                    return
        model.save(self.path)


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


def recipe_job(entry: TaskEntry, task: Task, base: Job) -> MethodJob:
    """The job that trains a warm start from random weights."""
    recipe, kind = entry.warm_start or Recipe(), load_method("mle")
    own = validated(recipe.settings, field_hints(kind), "warm_start.settings")
    split = WARM_SPLIT[entry.track]
    if recipe.task and (other := load_task(recipe.task, task.pair)).name != task.name:
        base.scoring.require_unseen(reading_train(other), task)
        task, split = other, "train"
        moved = replace(base.settings, task=task.name, max_length=task.max_length)
        inputs = task_inputs(task) | named_inputs(entry.decoder_class)
        base = replace(base, settings=moved, inputs=inputs, skips_held_out=holds_held_out(task))
    if recipe.tokenizer:
        task.tokenizer(recipe.tokenizer)
    names = ("steps", "episodes", "evaluations", "seed", "tokenizer", "model")
    settings = {name: getattr(recipe, name) for name in names}
    return derived(
        MethodJob,
        base,
        label=f"{base.label} (mle)",
        method="mle",
        method_settings=own,
        resolved=kind(**own).settings(),
        sources=sources_of(kind),
        settings=replace(base.settings, init="none", split=split, select_by="bleu", **settings),
    )


def reading_train(task: Task) -> tuple[TrainedOn]:
    """The history of a model that has read all of the task's train."""
    return (TrainedOn(task.name, task.pair, "train", sample=task.split("train").sample),)


def holds_held_out(task: Task) -> bool:
    """Whether a task folder's train holds sentences of its dev or test."""
    is_checked = Path(task.name).is_absolute() and task.has_split("train")
    return is_checked and bool(held_out_sources(task, task.split("train")).any())


def plan_log(config: Config, entry: TaskEntry, task: Task, base: Job) -> tuple[Job, LogJob | None]:
    """What the methods' jobs are made from, and the job that must first collect their log."""
    require(not entry.columns or isinstance(entry.log, str), "columns needs the path of a log.")
    if entry.track != "offline":
        require(entry.log is None, 'A log needs track = "offline".')
        return base, None
    require(len(config.rewards) == 1, "The offline track has one log, so it takes one reward.")
    if isinstance(entry.log, str):
        path = Path(entry.log).expanduser().absolute()
        sample = sources_alone(Log(path, entry.columns).sources()).sample
        read = TrainedOn(task.name, task.pair, LOG_SPLIT, sample=sample)
        require_unread((read,), task, base.scoring.further_tests(task))
        job = with_file(base, "log", path)
        return replace(job, settings=replace(job.settings, columns=entry.columns)), None

    recipe, (reward,) = entry.log or Collection(), config.rewards
    require_collectable(recipe.episodes, recipe.samples, recipe.temperature)
    make_reward(reward)
    settings = replace(base.settings, episodes=recipe.episodes, seed=recipe.seed, reward=reward)
    collector = derived(
        LogJob,
        base,
        label=f"{base.label}log",
        method="collect",
        method_settings={"samples": recipe.samples, "temperature": recipe.temperature},
        settings=replace(settings, evaluations=1, tensorboard=False),
        inputs=base.inputs | setting_inputs(settings),
    )
    # Until the file exists, its recipe stands for it.
    return replace(base, settings=replace(base.settings, log=spelled(asdict(recipe)))), collector


def with_file(job: Any, setting: str, file: Path | str) -> Any:
    """The job with a file, or a shipped warm start, as its `init` or `log`."""
    inputs = {} if file in SHIPPED else {str(file): (Path(file),)}
    settings = replace(job.settings, **{setting: str(file)})
    return replace(job, settings=settings, inputs=job.inputs | inputs)
