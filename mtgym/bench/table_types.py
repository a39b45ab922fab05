"""From parsed TOML or JSON to the types that dataclasses declare, naming whatever does not fit."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from mtgym.errors import MtgymError, require, unknown_name

_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def typed(value: Any, hint: Any, place: str) -> Any:
    """`value` as a `hint`. TOML has no null, so "none" stands for it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        if NoneType in arguments and value in (None, "none"):
            return None
        return _first_fit(value, [each for each in arguments if each is not NoneType], place)
    if origin is Literal:
        if value not in arguments:
            raise unknown_name(f"{place}:", value, map(str, arguments))
    elif origin is tuple:
        require(isinstance(value, list), f"{place} must be a list, got {_short(value)}.")
        hints = arguments[:1] * len(value) if ... in arguments else arguments
        require(len(hints) == len(value), f"{place} must hold {len(hints)} values.")
        pairs = enumerate(zip(value, hints, strict=True), 1)
        return tuple(typed(item, each, f"{place}[{number}]") for number, (item, each) in pairs)
    elif origin is dict:
        items = _table(value, place).items()
        return {key: typed(item, arguments[1], f"{place}.{key}") for key, item in items}
    elif isinstance(hint, type) and is_dataclass(hint):
        given = typed_keys(value, field_hints(hint), place)
        for each in fields(hint):
            is_optional = each.default is not MISSING or each.default_factory is not MISSING
            require(is_optional or each.name in given, f"{_at(place, each.name)} is missing.")
        return hint(**given)
    elif hint in _SCALARS:
        fits = type(value) is hint or (hint, type(value)) == (float, int)
        if hint is int and isinstance(value, float):
            fits = math.isfinite(value) and value.is_integer()  # 1e5 episodes
        require(fits, f"{place} must be {_SCALARS[hint]}, got {_short(value)}.")
        return hint(value)
    return value


def typed_keys(table: Any, hints: Mapping[str, Any], place: str) -> dict[str, Any]:
    """A table whose keys are among `hints`. As in flags, `-` may stand for `_`."""
    found = {}
    for key, value in _table(table, place).items():
        name = key.replace("-", "_")
        if name not in hints:
            raise unknown_name(f"key in {place}:" if place else "key", key, hints)
        require(name not in found, f"{_at(place, name)} is given twice.")
        found[name] = typed(value, hints[name], _at(place, key))
    return found


def field_hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {each.name: hints[each.name] for each in fields(kind) if each.init}


def _first_fit(value: Any, hints: list[Any], place: str) -> Any:
    for hint in hints[:-1]:
        try:
            return typed(value, hint, place)
        except MtgymError:
            continue
    return typed(value, hints[-1], place)


def _table(value: Any, place: str) -> dict[str, Any]:
    require(isinstance(value, dict), f"{place} must be a table, got {_short(value)}.")
    return value


def _at(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key


def _short(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return repr(value)[:80]
