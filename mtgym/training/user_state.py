"""The state of users' wrappers and shapings, as plain data for a checkpoint."""

import hashlib
import random
import re
from collections import deque
from collections.abc import Iterable, Iterator
from copy import deepcopy
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Env, Space
from gymnasium.vector import VectorEnv
from torch import Tensor

from mtgym.errors import require
from mtgym.rewards import BonusShaping, Shaping

_DEPTH = 2  # an object's attributes, and theirs: NormalizeReward has `return_rms.var`
_GENERATORS: dict[str, Any] = {"generator": np.random.default_rng, "random": random.Random}


def save_objects(objects: Iterable[Any]) -> list[Any]:
    """Return each object's `state_dict()`, or else its attributes that are plain data."""
    return [_save_object(each, _DEPTH) for each in objects]


def restore_objects(objects: Iterable[Any], state: list[Any], kind: str) -> None:
    objects = list(objects)
    require(len(objects) == len(state), f"The {kind} have changed since the run was saved.")
    for each, saved in zip(objects, deepcopy(state), strict=True):
        _restore(each, *saved)


def users_shapings(part: Any) -> Iterator[Any]:
    """The subclasses and bonus objects within a shaping. Ours have no state of their own."""
    if isinstance(part, list | tuple):
        for each in part:
            yield from users_shapings(each)
    elif isinstance(part, Shaping):
        if not _is_ours(part):
            yield part
        elif isinstance(part, BonusShaping) and hasattr(part.function, "__dict__"):
            yield part.function
        else:
            yield from users_shapings(list(vars(part).values()))


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("mtgym.")


def _save(value: Any, depth: int) -> tuple[str, Any] | None:
    """A kind and its content, or None for what cannot be saved."""
    if isinstance(value, np.number | np.bool_):  # as a Python number it would lose its precision
        return ("scalar", np.array(value)) if _is_plain(value) else None
    if _is_plain(value):
        return "value", deepcopy(value)
    if isinstance(value, np.random.Generator):
        return "generator", value.bit_generator.state
    if isinstance(value, random.Random):
        return "random", value.getstate()
    if isinstance(value, dict | set | deque):
        items = dict(value) if isinstance(value, dict) else list(value)
        return ("items", deepcopy(items)) if _is_plain(items) else None
    if _is_ours(value) or isinstance(value, VectorEnv | Env | Space | Enum | ModuleType | type):
        return None
    if _saves_itself(value) or (depth and hasattr(value, "__dict__") and not callable(value)):
        return _save_object(value, depth)
    return None


def _save_object(value: Any, depth: int) -> tuple[str, Any]:
    if _saves_itself(value):
        return "state_dict", deepcopy(value.state_dict())
    attributes = {name: _save(each, depth - 1) for name, each in vars(value).items()}
    for name, each in vars(value).items():
        is_container = isinstance(each, dict | set | deque) and not name.endswith("metadata")
        if is_container and not attributes[name]:
            attributes[name] = "unsaved", _fingerprint(each)
    return "attributes", {name: saved for name, saved in attributes.items() if saved}


def _restore(current: Any, kind: str, content: Any) -> Any:
    """Return the saved value. An object or a container is refilled in place."""
    if kind == "value":
        return content
    if kind == "scalar":
        return content[()]
    if kind == "generator":
        current.bit_generator.state = content
    elif kind == "random":
        current.setstate(content)
    elif kind == "state_dict":
        current.load_state_dict(content)
    elif kind == "items":
        current.clear()
        (current.extend if isinstance(current, deque) else current.update)(content)
    else:
        attributes = vars(current)
        for name, saved in content.items():
            if attributes.get(name) is None and saved[0] in _GENERATORS:  # as if made in `reset`
                attributes[name] = _GENERATORS[saved[0]]()
            if saved[0] == "unsaved":
                can_resume = _fingerprint(attributes.get(name)) == saved[1]
            elif can_resume := saved[0] in ("value", "scalar") or attributes.get(name) is not None:
                attributes[name] = _restore(attributes.get(name), *saved)
            require(
                can_resume,
                f"Cannot resume: {type(current).__name__}.{name} has changed during the run, and "
                "is not plain data that __init__ creates. Give the class state_dict() and "
                "load_state_dict(), and train into a new folder, with --init to continue.",
            )
    return current


def _fingerprint(value: Any) -> str:
    """A hash of how a value prints, without memory addresses."""
    printed = repr(sorted(map(repr, value)) if isinstance(value, set) else value)
    return hashlib.sha256(re.sub(r" at 0x\w+", "", printed).encode()).hexdigest()


def _saves_itself(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    if type(value) is Tensor:
        return not value.requires_grad
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
