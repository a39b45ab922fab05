"""From an entry's `choose` to the settings that are tried on dev: a grid, or a space to search."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import MISSING, asdict, fields
from typing import Any

from mtgym.bench.plan.config import placed, require_distinct
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.search import Range, Space, propose
from mtgym.bench.table_types import field_hints, typed, typed_keys
from mtgym.errors import MtgymError, require
from mtgym.plugins import load_object
from mtgym.training import load_method


def space_of(choose: dict[str, Any], hints: dict[str, Any]) -> Space:
    space: Space = {}
    for name, given in typed_keys(choose, dict.fromkeys(hints, Any), "choose").items():
        hint, place = hints[name], f"choose.{name}"
        if isinstance(given, dict):
            with placed(place):
                ends = asdict(typed(given, Range, "")).values()
                space[name] = Range(*(typed(end, hint, "Each end") for end in ends))
        else:
            space[name] = values = typed(given, tuple[hint, ...], place)  # type: ignore[valid-type]
            require_distinct(values, name)
    return space


def first_tries(
    choose: Space, job: Job, given: dict[str, Any], trials: int | None
) -> tuple[Space, list[dict[str, Any]]]:
    """What is left to search, and the whole grid or else the first try: the entrant's defaults."""
    if trials is None:
        lists = {name: each for name, each in choose.items() if not isinstance(each, Range)}
        require(lists == choose, "A range in choose needs trials = N, above the first table.")
        return {}, list(combinations(lists))
    if job.is_script:
        parameters = inspect.signature(load_object(str(job.method))).parameters
        defaults, declared = {name: each.default for name, each in parameters.items()}, {}
    else:
        values = (each.low if isinstance(each, Range) else each[0] for each in choose.values())
        kind, some = load_method(str(job.method)), dict(zip(choose, values, strict=True))
        required = {each.name for each in fields(kind) if each.default is MISSING}
        own = given | {name: value for name, value in some.items() if name in required}
        method = created(kind, {name: own[name] for name in own.keys() & field_hints(kind).keys()})
        defaults, ranges = method.settings(), method.tuning_ranges.items()
        declared = {n: Range(*ends) for n, ends in ranges if n not in given and ends[0] != ends[1]}
    space = declared | choose
    return space, [(space and propose(space, [], defaults)) or {}]


def created(kind: Callable[..., Any], settings: dict[str, Any]) -> Any:
    try:
        return kind(**settings)
    except (TypeError, ValueError) as error:  # a setting without a default, or a user's own check
        raise MtgymError(str(error)) from error


def combinations(lists: dict[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    for name, values in lists.items():
        require_distinct(values, name)
    for values in itertools.product(*lists.values()):
        yield dict(zip(lists, values, strict=True))
