"""Handing a task's further columns to the functions that name them."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from mtgym.metrics.base import Texts


def columns_of(sources: Texts) -> dict[str, list[Any]]:
    """Return each column's values for these sources. Only a corpus's `Source`s have any."""
    names = getattr(sources[0], "columns", ()) if len(sources) else ()
    return {name: [getattr(each, "columns", {}).get(name) for each in sources] for name in names}


def accepted(function: Callable[..., Any], names: Iterable[str]) -> list[str]:
    """Return those of the names that a function has as parameters, or all if it takes `**`."""
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in names if takes_any or name in parameters]


def with_columns(
    function: Callable[..., Any], sources: Texts, *, places: int = 3
) -> Callable[..., Any]:
    """Return `function`, made to also get the columns that it names, or all if it takes `**`.

    Args:
        function: Its first argument is a source or a `Step`, or a list of either. It gets a
            column's value, or a list of them, to match.
        sources: Those that it will be called on.
        places: The number of arguments that it takes by position.
    """
    offered = columns_of(sources[:1])
    if not offered:
        return function
    by_place = list(inspect.signature(function).parameters)[:places]
    wanted = [name for name in accepted(function, offered) if name not in by_place]

    def call(first: Any, *others: Any) -> Any:
        many = isinstance(first, list | tuple)
        found = columns_of([getattr(each, "source", each) for each in (first if many else [first])])
        return function(first, *others, **{n: found[n] if many else found[n][0] for n in wanted})

    return call
