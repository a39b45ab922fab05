"""Loading users' code: `file.py:name`, and the entry points of installed packages."""

import hashlib
import importlib.util
import sys
import traceback
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from mtgym.errors import MtgymError, blaming, require, unknown_name

_PREFIX = "mtgym_user_"
_imported_before: dict[Path, set[str]] = {}
"""For each folder that a user's file came from, its modules that were imported already."""
_added_to_path: set[str] = set()


def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of a group, by name."""
    return _entry_points(tuple(sys.path)).get(group, {})


@cache  # a search reads every installed package's metadata
def _entry_points(search_path: tuple[str, ...]) -> dict[str, dict[str, EntryPoint]]:
    found = entry_points()
    return {
        group: {each.name: each for each in found.select(group=group)}
        for group in found.groups
        if group.startswith("mtgym.")
    }


def load_installed(group: str, name: str) -> Any:
    point = installed(group)[name]
    with blaming(f"Cannot load {name} from {point.value}"):
        return point.load()


def is_file_reference(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def load_object(reference: str) -> Any:
    """Run the user's file, once per content, and return the object it names."""
    file, separator, name = reference.rpartition(":")
    if not separator or not file.endswith(".py"):
        raise MtgymError(f"Expected FILE.py:NAME, got {reference!r}.")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise MtgymError(f"No such file: {file}")
    module = _import_file(path)
    if not hasattr(module, name):
        defined = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
        ]
        raise unknown_name(f"name in {file}:", name, defined)
    return getattr(module, name)


def own_search_path() -> list[str]:
    """`sys.path` without the folders that loading users' files has added."""
    return [folder for folder in sys.path if folder not in _added_to_path]


def _offer_neighbours(folder: Path) -> None:
    """Let a file import the modules beside it, even if another user's folder has such names."""
    beside = {path.name.removesuffix(".py") for path in folder.glob("*")}
    tops = {name: top for name in list(sys.modules) if (top := name.partition(".")[0]) in beside}
    # What was imported from here already, such as mtgym for a file in its checkout, always stays.
    _imported_before.setdefault(folder, {tops[name] for name in tops if _home(name) == folder})
    others = _imported_before.keys() - {folder}
    for name, top in tops.items():
        if (home := _home(name)) in others and top not in _imported_before[home]:
            del sys.modules[name]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added_to_path.add(str(folder))
    for other in sys.path[: sys.path.index(str(folder))]:
        if Path(other) in others:
            sys.path.remove(other)
            sys.path.append(other)


def _home(name: str) -> Path:
    """The folder of the search path in which an imported module was found."""
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    return Path(*file.parts[: -1 - name.count(".") - (file.stem == "__init__")])


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    require(b"\0" not in source, f"{path} holds a NUL, as UTF-16 does. Save the file as UTF-8.")
    module_name = f"{_PREFIX}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec: Any = importlib.util.spec_from_file_location(module_name, path)
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    _offer_neighbours(path.parent)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module_name]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        place = f"{path}, line {frames[-1].lineno}" if frames else path
        raise MtgymError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    return module
