"""Handing a task's further columns to the functions that name them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any


def columns_of(sources: Sequence[str]) -> dict[str, list[Any]]:
    """Return each column's values for these sources. Only a corpus's `Source`s have any."""
    names = getattr(sources[0], "columns", ()) if len(sources) else ()
    return {name: [getattr(each, "columns", {}).get(name) for each in sources] for name in names}


def with_columns(
    function: Callable[..., Any], sources: Sequence[str], *, places: int = 3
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
    parameters = list(inspect.signature(function).parameters.values())
    by_place = {each.name for each in parameters[:places]}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    named = offered if takes_any else [each.name for each in parameters]
    wanted = [name for name in named if name in offered and name not in by_place]

    def call(first: Any, *others: Any) -> Any:
        many = isinstance(first, list | tuple)
        found = columns_of([getattr(each, "source", each) for each in (first if many else [first])])
        return function(first, *others, **{n: found[n] if many else found[n][0] for n in wanted})

    return call
