"""Validating parsed TOML with pydantic, and wording its first complaint as one line."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field, Tag, TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from mtgym.errors import MtgymError, require, unknown_name

_STRICT = Field(strict=True)
_AS_WHOLE = BeforeValidator(lambda v: int(v) if isinstance(v, float) and v.is_integer() else v)
_AS_NULL = BeforeValidator(lambda v: None if v == "none" else v)  # TOML has no null
_AS_LIST = BeforeValidator(lambda v: [] if v == "none" else [v] if isinstance(v, str) else v)
_SCALARS = {
    bool: Annotated[bool, _STRICT],
    int: Annotated[int, _STRICT, _AS_WHOLE],  # 1e5 episodes
    float: Annotated[float, _STRICT],
    str: Annotated[str, Field(strict=True, pattern=r"^[^\x00]*$")],
}
_WANTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text in quotes",
    "string_pattern_mismatch": "text without a NUL",
    "tuple_type": "a list",
    "dict_type": "a table",
    "greater_than_equal": "at least {ge}",
    "too_long": "at most {max_length} values",
}


def validated(value: Any, hint: Any, place: str = "") -> Any:
    """Return `value` as a `hint`: a type, a dataclass, or a dict from optional keys to types."""
    try:
        return TypeAdapter(_schema(hint)).validate_python(value)
    except ValidationError as error:
        # Of a union's complaints, the deepest is about the member that was meant.
        deepest = max(reversed(error.errors()), key=lambda each: len(each["loc"]))
        raise _worded(deepest, place) from None


def field_hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {each.name: hints[each.name] for each in fields(kind) if each.init}


def _schema(hint: Any) -> Any:
    """The hint with TOML's spellings allowed, and no other conversion. Unknown types pass."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, dict):
        return _table({name: _schema(each) for name, each in hint.items()})
    if isinstance(hint, type) and is_dataclass(hint):
        keys = {name: _schema(each) for name, each in field_hints(hint).items()}
        for each in fields(hint):
            if each.init and each.default is each.default_factory is MISSING:
                keys[each.name] = Required[keys[each.name]]
        return Annotated[_table(keys), AfterValidator(lambda given: hint(**given))]
    if origin in (Union, UnionType):
        members = (Annotated[_schema(each), Tag("")] for each in arguments if each is not NoneType)
        union: Any = Union[*members]
        return Annotated[union | None, _AS_NULL] if NoneType in arguments else union
    if origin is Annotated:
        return Annotated[_schema(arguments[0]), *arguments[1:]]
    if origin in (tuple, dict):
        inner = origin[*(each if each is ... else _schema(each) for each in arguments)]
        return Annotated[inner, _AS_LIST] if origin is tuple else inner
    return hint if origin is Literal else _SCALARS.get(hint, Any)


def _table(keys: dict[str, Any]) -> Any:
    kind = TypedDict("Table", keys, total=False)  # type: ignore[misc]
    return Annotated[kind, BeforeValidator(partial(_with_known_keys, keys))]


def _with_known_keys(known: Mapping[str, Any], table: Any) -> Any:
    """As in flags, `-` may stand for `_`."""
    if not isinstance(table, dict):
        return table
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in known:
            raise PydanticCustomError("key", "", {"key": key, "known": list(known)})
        require(name not in found, f"{name} is given twice.")
        found[name] = value
    return found


def _worded(error: Any, place: str) -> MtgymError:
    steps = (f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in error["loc"] if s != "")
    place = (place + "".join(steps)).removeprefix(".")
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "key":
        return unknown_name(f"key in {place}:" if place else "key", *context.values())
    if kind == "literal_error":
        return unknown_name(
            f"{place}:", value, re.split(", | or ", context["expected"].replace("'", ""))
        )
    if kind == "missing":
        return MtgymError(f"{place} is missing.")
    if kind in _WANTED:
        got = {"dict": "a table", "list": "a list"}.get(type(value).__name__, repr(value)[:80])
        return MtgymError(f"{place} must be {_WANTED[kind].format(**context)}, got {got}.")
    return MtgymError(f"{place}: {context.get('error', error['msg'])}".removeprefix(": "))
