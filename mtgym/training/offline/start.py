"""What changes at the start of a run that trains on a log."""

from dataclasses import replace
from pathlib import Path

from mtgym.data import Task
from mtgym.data.feedback_log import holds_preferences
from mtgym.errors import require
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.training.method import BaseMethod
from mtgym.training.registry import name_of
from mtgym.training.settings import RunSettings


def with_log(method: BaseMethod, settings: RunSettings) -> RunSettings:
    """The settings with the log's absolute path, provided that the method can learn from it."""
    if settings.log is None:
        return settings
    require_offline(type(method))
    path = Path(settings.log).expanduser().resolve()
    require(
        method.learns_from_pairs
        or not (path.is_file() and holds_preferences(path, settings.columns)),
        f"{name_of(type(method))} needs ratings, and {path} holds preferences. Train dpo or cpo, "
        "or fit a reward to them with `mtgym fit-reward`.",
    )
    return replace(settings, log=str(path))


def require_offline(kind: type[BaseMethod]) -> None:
    require(
        kind.learns_offline,
        f"{name_of(kind)} cannot train on a log. Those that can are ips, expert-iteration, dpo, "
        "cpo, q-learning and your own with learns_offline = True.",
    )


def task_of_log(settings: RunSettings) -> Task | None:
    """A task with no splits, for a Hugging Face model that is given nothing but a log."""
    alone = settings.task is None and is_huggingface(settings.init or "")
    if settings.log and (alone or settings.task == settings.log):
        return Task(settings.log, settings.pair, {})
    return None
