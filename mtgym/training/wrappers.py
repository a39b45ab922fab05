"""Users' wrappers around the vector environment, and their state in a checkpoint."""

from collections import deque
from collections.abc import Iterator, Sequence
from copy import deepcopy
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Env, Space
from gymnasium.vector import VectorEnv, VectorWrapper

from mtgym.errors import MtgymError, require, warn
from mtgym.plugins import load_object

_DEPTH = 2  # a wrapper's attributes, and theirs: NormalizeReward has `return_rms.var`


def wrap(envs: VectorEnv, references: Sequence[str]) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost."""
    for reference in references:
        function = load_object(reference)
        try:
            envs = function(envs)
        except Exception as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}.") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    return envs


def wrapper_state(envs: VectorEnv) -> list[Any]:
    """For each wrapper, its `state_dict()` or else those attributes that are plain data."""
    return [_save_object(wrapper, _DEPTH) for wrapper in _layers(envs)]


def load_wrapper_state(envs: VectorEnv, state: list[Any]) -> None:
    layers = list(_layers(envs))
    require(len(layers) == len(state), "The wrappers have changed since the run was saved.")
    for wrapper, saved in zip(layers, deepcopy(state), strict=True):
        _restore(wrapper, *saved)


def _layers(envs: VectorEnv) -> Iterator[VectorEnv]:
    while isinstance(envs, VectorWrapper):
        yield envs
        envs = envs.env


def _save(value: Any, depth: int) -> tuple[str, Any] | None:
    """A kind and its content, or None for what cannot be saved."""
    if isinstance(value, np.number | np.bool_):  # as a Python number it would lose its precision
        return ("scalar", np.array(value)) if _is_plain(value) else None
    if _is_plain(value):
        return "value", deepcopy(value)
    if isinstance(value, np.random.Generator):
        return "generator", value.bit_generator.state
    if isinstance(value, dict | set | deque):
        items = dict(value) if isinstance(value, dict) else list(value)
        return ("items", deepcopy(items)) if _is_plain(items) else None
    is_ours = type(value).__module__.startswith("mtgym.")  # a dataset or a tokenizer
    if is_ours or isinstance(value, VectorEnv | Env | Space | Enum | ModuleType | type):
        return None
    if _saves_itself(value) or (depth and hasattr(value, "__dict__") and not callable(value)):
        return _save_object(value, depth)
    return None


def _save_object(value: Any, depth: int) -> tuple[str, Any]:
    if _saves_itself(value):
        return "state_dict", deepcopy(value.state_dict())
    attributes = {name: _save(each, depth - 1) for name, each in vars(value).items()}
    return "attributes", {name: saved for name, saved in attributes.items() if saved}


def _restore(current: Any, kind: str, content: Any) -> Any:
    """The saved value. Whatever is more than plain data is refilled in place."""
    if kind == "value":
        return content
    if kind == "scalar":
        return content[()]
    if kind == "generator":
        current.bit_generator.state = content
    elif kind == "state_dict":
        current.load_state_dict(content)
    elif kind == "items":
        current.clear()
        (current.extend if isinstance(current, deque) else current.update)(content)
    else:
        attributes = vars(current)
        for name, saved in content.items():
            if saved[0] in ("value", "scalar") or attributes.get(name) is not None:
                attributes[name] = _restore(attributes.get(name), *saved)
            else:
                warn(
                    f"{type(current).__name__}.{name} starts afresh. To resume it, create it in "
                    "__init__, or give the wrapper state_dict() and load_state_dict()."
                )
    return current


def _saves_itself(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
