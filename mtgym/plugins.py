"""Loading users' code: `file.py:name`, and the entry points of installed packages."""

import hashlib
import importlib.util
import os
import sys
import traceback
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from mtgym.errors import MtgymError, require, unknown_name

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
    try:
        return point.load()
    except (Exception, SystemExit) as error:
        raise MtgymError(f"Cannot load {name} from {point.value}: {error!r}") from error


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


def _forget_neighbours(folders: set[Path], *, also_in: Path) -> None:
    starts = tuple(map(str, folders))
    for name, module in list(sys.modules.items()):
        if not _file_of(module).startswith(starts):  # most are libraries, and there are thousands
            continue
        top = name.partition(".")[0]
        if not any(top not in _imported_before[f] and _is_from(f, name, module) for f in folders):
            continue
        if (also_in / top).is_dir() or (also_in / f"{top}.py").is_file():
            del sys.modules[name]


def _file_of(module: Any) -> str:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) else ""


def _is_from(folder: Path, name: str, module: Any) -> bool:
    file, start = _file_of(module), f"{folder}{os.sep}{name.partition('.')[0]}"
    return file == f"{start}.py" or file.startswith(start + os.sep)


def _offer_neighbours(folder: Path) -> None:
    """Let a file import the modules beside it, even if another user's folder has such names."""
    if folder not in _imported_before:  # such as mtgym itself, for a file in its checkout
        kept = (name for name, each in list(sys.modules.items()) if _is_from(folder, name, each))
        _imported_before[folder] = {name.partition(".")[0] for name in kept}
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added_to_path.add(str(folder))
    others = _imported_before.keys() - {folder}
    _forget_neighbours(others, also_in=folder)
    for other in others:
        if str(other) in sys.path and sys.path.index(str(other)) < sys.path.index(str(folder)):
            sys.path.remove(str(other))
            sys.path.append(str(other))


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    require(b"\0" not in source, f"{path} holds a NUL, as UTF-16 does. Save the file as UTF-8.")
    module_name = f"{_PREFIX}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None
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
