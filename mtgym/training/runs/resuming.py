"""Continuing a run: its settings and data must be the same, and none of its work may be lost."""

from dataclasses import replace
from typing import Any

from mtgym.data import Dataset, Task, load_task
from mtgym.data.languages import pair_name
from mtgym.data.tasks.grammar import is_grammar
from mtgym.errors import MtgymError, require, warn
from mtgym.metrics.segmentation import available_tokenizer, require_installed
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import SHIPPED, find_checkpoint
from mtgym.training.evaluation import require_in_place
from mtgym.training.method import BaseMethod
from mtgym.training.offline.start import task_of_log, with_log
from mtgym.training.runs.initial_model import (
    Start,
    absolute,
    dataset_for,
    describe,
    settings_from_json,
    start_new,
)
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.run_folder import RunFolder, file_digest
from mtgym.training.runs.upgrade import changed_splits, upgraded_state
from mtgym.training.settings import BUDGET_UNITS, RunSettings

_PATHS = ("task", "init", "log")  # what lies there is compared, so it may move
_FREE_TO_CHANGE = (
    *BUDGET_UNITS,
    "evaluations",
    "metric",
    "decoder_class",
    "device",
    "threads",
    "tensorboard",
)
_START_ANEW = "into a new folder, with --init to continue from this one."


def start_resumed(method: BaseMethod, settings: RunSettings, folder: RunFolder) -> Start:
    """Open the last checkpoint and its data. Refuse changed data, and most changed settings."""
    description = folder.description()
    saved = settings_from_json(description["settings"])
    settings = with_log(method, _merged(saved, settings))
    # By way of `saved`, a setting that is newer than the run counts as its default.
    before = description | {"settings": describe(method, saved)["settings"]}
    _require_same_settings(folder, before, describe(method, settings))
    if not folder.last.is_file():
        _require_no_work(folder)
        return start_new(method, settings)
    checkpoint = Checkpoint.load(
        folder.last, device=settings.device, decoder_class=settings.decoder_class
    )
    if checkpoint.training is None:
        raise MtgymError(f"{folder.last} holds no training state.")
    checkpoint.training = upgraded_state(checkpoint.training)
    if settings.budget and settings.budget != saved.budget:
        unit, amount = settings.budget
        spent = checkpoint.training["context"]["spent"][unit]
        require(
            spent < amount,
            f"{folder.path} has already spent {round(spent, 2):,} {unit}, so --{unit} {amount} "
            "would not continue it. The budget is the run's total: give a larger one, or none.",
        )
    task = task_of_log(settings)
    if task is None:
        if settings.task == saved.task:
            require_in_place(str(saved.task))
        task = load_task(str(settings.task), checkpoint.pair)
    _require_same_data(folder, description, task, settings)
    checkpoint.task = task.name
    try:
        require_unread(checkpoint.history, task)
    except MtgymError as error:  # its work is kept, and `evaluate` refuses it
        warn(f"The run goes on as it began, but its scores are no result. {error}")
    dataset = dataset_for(
        task,
        checkpoint,
        settings,
        max_length=checkpoint.max_length,
        length_ratio=checkpoint.length_ratio,
        bleu_tokenize=description["reward_tokenize"],
        draws_held_out=not description["filters_data"],
    )
    return checkpoint, dataset, replace(settings, task=task.name)


def record_of(
    method: BaseMethod, dataset: Dataset, settings: RunSettings, resumed: RunFolder | None
) -> dict[str, Any]:
    """What `run.json` says of a run, with the hashes by which resuming knows its files."""
    if resumed:
        before = {key: value for key, value in resumed.description().items() if key != "versions"}
    else:
        before = {"filters_data": True, "wrappers_act": True}
    return (
        before
        | describe(method, settings)
        | {
            "split_digests": _split_digests(dataset.task, settings),
            "init_digest": before.get("init_digest") or _init_digest(settings.init),
            "log_digest": file_digest(settings.log),
            "reward_tokenize": dataset.bleu_tokenize,
        }
    )


def relocated(description: dict[str, Any], latest: dict[str, Any]) -> dict[str, Any]:
    """The description with the paths of a later one."""
    paths = {name: path for name in _PATHS if (path := latest["settings"][name])}
    return description | {"settings": description["settings"] | paths}


def _split_digests(task: Task, settings: RunSettings) -> dict[str, str | None]:
    """A hash of each split that a run depends on, or None where the task lacks it."""
    names = ("dev",) if settings.log else (settings.split.lower(), "dev")
    return {name: task.split(name).digest if task.has_split(name) else None for name in names}


def _init_digest(init: str | None) -> str | None:
    """A hash of the warm start's file, if it is one."""
    try:
        return None if init in (None, "none") else file_digest(find_checkpoint(str(init)))
    except MtgymError:  # hf:NAME, or a run that is gone
        return None


def _merged(saved: RunSettings, settings: RunSettings) -> RunSettings:
    """The run's settings, overruled by those that are given and spelled as a run saves them."""
    given = {
        name: value
        for name, value in vars(settings).items()
        if value is not None or (name in BUDGET_UNITS and settings.budget)
    }
    if is_grammar(str(given.get("task"))):  # its dials may be written in any order
        given["task"] = load_task(given["task"]).name
    if given.get("init", saved.init) not in (saved.init, "none", *SHIPPED):
        given["init"] = absolute(given["init"])
    if saved.log and saved.task == saved.log:  # a log that is its own task takes it along
        given["task"] = absolute(given.get("log", saved.log))
    if "pair" in given:
        given["pair"] = pair_name(given["pair"])
    require_installed(saved.bleu_tokenize)  # falling back would change the reward in mid-run
    if "bleu_tokenize" in given:
        given["bleu_tokenize"] = available_tokenizer(given["bleu_tokenize"])
    return replace(saved, **given)


def _require_same_settings(
    folder: RunFolder, saved: dict[str, Any], wanted: dict[str, Any]
) -> None:
    before, after = saved["settings"], wanted["settings"]
    free = {*_FREE_TO_CHANGE, "task", "log"}
    if before["init"] != after["init"]:
        recorded = saved.get("init_digest") or _init_digest(before["init"])
        if recorded and recorded == _init_digest(after["init"]):
            free.add("init")
    for old, new in (
        ({"method": saved["method"]}, wanted),
        (saved["method_settings"], wanted["method_settings"]),
        ({name: value for name, value in before.items() if name not in free}, after),
    ):
        for name, value in old.items():
            require(
                new.get(name) == value,
                f"Cannot resume {folder.path} with {name} = {new.get(name)!r}: it was started "
                f"with {value!r}. Train {_START_ANEW}",
            )


def _require_no_work(folder: RunFolder) -> None:
    """Refuse to start over, unless the run was killed before its first update."""
    has_best = folder.best.exists()
    require(
        not has_best and not any(record["steps"] for record in folder.metrics()),
        f"Cannot resume: {folder.last} is missing, and starting over would overwrite the run. "
        "Put it back, or train into a new folder"
        + (f", with --init {folder.best} to continue from the best model." if has_best else "."),
    )


def _require_same_data(
    folder: RunFolder, description: dict[str, Any], task: Task, settings: RunSettings
) -> None:
    require(
        description["log_digest"] == file_digest(settings.log),
        f"Cannot resume {folder.path}: its log has changed or moved since the run began. Give "
        f"--log the same file, or train {_START_ANEW}",
    )
    if recorded := description.get("split_digests"):
        now = _split_digests(task, settings)
        changed = [name for name in recorded if recorded[name] != now.get(name)]
    else:
        changed = changed_splits(description, folder.metrics(), task)
    require(
        not changed,
        f"Cannot resume {folder.path}: {' and '.join(changed)} of the task {task.name} "
        f"{'differ' if changed[1:] else 'differs'} from what the run began with. Put the old "
        f"files back, or train {_START_ANEW}",
    )
