"""Defaults of a method's settings that depend on the model that a run starts from."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, Literal, TypeVar, get_args

from mtgym.errors import unknown_name
from mtgym.models import Checkpoint
from mtgym.models.huggingface.library_decoder import LibraryDecoder

Start = Literal["random", "env", "warmup", "trained", "huggingface", "adapter"]
"""The kinds of initial model, as `by_start` describes them."""

Number = TypeVar("Number", int, float)
Settings = TypeVar("Settings")


class _NotGiven:
    """Marks a number as a default, which tells it from the same number given by a user."""

    others: Mapping[str, Any]


class _DefaultInt(_NotGiven, int):
    pass


class _DefaultFloat(_NotGiven, float):
    pass


def by_start(usual: Number, **others: Number) -> Number:
    """Return a default for a method's setting that `train` suits to the run's initial model.

        kl: float = by_start(0.03, random=0.002)

    A value that the user gives always wins. A resumed run keeps the value that it began with.

    Args:
        usual: The value from any start that is not named.
        **others: The values from `random` weights; from a shipped warm start that has read only the
            `warmup` split of the data to train on; from any other small `trained` model; from a
            `huggingface` model; or from a LoRA `adapter` on one. `env` is a new policy in an
            `--env`, and takes the value of `random` unless it is named.
    """
    for name in others.keys() - get_args(Start):
        raise unknown_name("start", name, get_args(Start))
    default: Any = (_DefaultInt if isinstance(usual, int) else _DefaultFloat)(usual)
    default.others = {"env": others.get("random", usual)} | others
    return default


def usual_rate(rate: float, **others: float) -> float:
    """Return a default learning rate: 3e-5 for a Hugging Face model, at most 5e-4 with LoRA."""
    return by_start(rate, huggingface=3e-5, adapter=min(rate, 5e-4), **others)


def usual_batch(size: int, **others: int) -> int:
    """Return a default batch size, which is 8 for a Hugging Face model, with or without LoRA."""
    return by_start(size, huggingface=8, adapter=8, **others)


def start_of(checkpoint: Checkpoint | None) -> Start:
    """The kind of start that a model is. None stands for random weights."""
    if checkpoint is None:
        return "random"
    if isinstance(checkpoint.decoder, LibraryDecoder):
        return "adapter" if checkpoint.decoder.lora else "huggingface"
    return "trained"


def for_start(method: Settings, start: Start) -> Settings:
    """A copy of the method in which each default from `by_start` has this start's value."""
    suited = _resolved(method, lambda _, default: default.others.get(start, default))
    vars(suited)["_start"] = start  # for the tuning ranges
    return suited


def as_saved(method: Settings, saved: Mapping[str, Any]) -> Settings:
    """A copy of the method in which each default from `by_start` has its saved value."""
    return _resolved(method, saved.get)


def plain(value: Any) -> Any:
    """A setting's value as if the user had given it."""
    return value.real if isinstance(value, _DefaultInt | _DefaultFloat) else value


def _resolved(method: Any, choose: Callable[[str, Any], Any]) -> Any:
    values = {each.name: getattr(method, each.name) for each in fields(method) if each.init}
    defaults = {name: value for name, value in values.items() if isinstance(value, _NotGiven)}
    return replace(method, **{name: plain(choose(name, each)) for name, each in defaults.items()})
