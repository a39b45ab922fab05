"""Loading `file.py:name`, the way users hand over an agent, a reward or a wrapper."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from mtgym.errors import MtgymError, unknown_name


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


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    module_name = f"mtgym_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # the file may import its neighbours
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[module_name]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        place = f"{path}, line {frames[-1].lineno}" if frames else path
        raise MtgymError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    return module
