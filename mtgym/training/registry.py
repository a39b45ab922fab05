"""Finding a method by its registered name or as `file.py:Class`."""

import inspect

from mtgym.errors import require, unknown_name
from mtgym.plugins import installed, is_file_reference, load_installed, load_object
from mtgym.training.method import BaseMethod

_GROUP = "mtgym.methods"


def method_names() -> list[str]:
    """Return the sorted names of the methods in the entry-point group `mtgym.methods`."""
    return sorted(installed(_GROUP))


def load_method(name: str) -> type[BaseMethod]:
    """Return a method's class, given one of `method_names()` or `FILE.py:CLASS`."""
    if is_file_reference(name):
        found = load_object(name)
    elif name in method_names():
        found = load_installed(_GROUP, name)
    else:
        raise unknown_name("method", name, method_names())
    require(
        isinstance(found, type) and issubclass(found, BaseMethod),
        f"{name} must be a subclass of mtgym.training.Method.",
    )
    require_decorated(found)
    return found


def require_decorated(kind: type) -> None:
    """Refuse a class whose new settings would have no flags, and its new defaults no effect."""
    if "__dataclass_fields__" in vars(kind):
        return
    lost = [
        name
        for name, hint in inspect.get_annotations(kind).items()
        if name in vars(kind) and not name.startswith("_") and "ClassVar" not in str(hint)
    ]
    require(
        not lost,
        f"{kind.__name__} lacks @dataclass(kw_only=True), so these are not its settings: "
        f"{', '.join(lost)}. Add the decorator.",
    )


def name_of(kind: type[BaseMethod]) -> str:
    """Return a method's registered name, or else the name of its class."""
    for point in installed(_GROUP).values():
        if (point.module, point.attr) == (kind.__module__, kind.__qualname__):
            return point.name
    return kind.__qualname__
