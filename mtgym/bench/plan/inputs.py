"""The files that a run reads. Their content identifies the run, and a cluster is sent them."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from mtgym.data import Task
from mtgym.expressions import Term, parse
from mtgym.metrics.metric_names import metric_files
from mtgym.models.checkpoint import SHIPPED, checkpoint_path
from mtgym.models.decoder_classes import load_decoder_class
from mtgym.plugins import is_file_reference, load_object
from mtgym.rewards.reward_names import REWARD_NAMES
from mtgym.training import RunSettings

Inputs = dict[str, tuple[Path, ...]]
"""Each path as the settings spell it, and the files behind it."""


def task_inputs(task: Task) -> Inputs:
    folder = Path(task.name)
    if not folder.is_absolute():
        return {}
    prefixes = tuple(f"{split}." for split in task.split_names)
    files = (path for path in folder.iterdir() if path.name.lower().startswith(prefixes))
    return {task.name: tuple(sorted(path for path in files if path.is_file()))}


def setting_inputs(method: str, method_settings: dict[str, Any], settings: RunSettings) -> Inputs:
    """The user's code, which is loaded here so that it fails early, and files that are named."""
    names = [method]
    for expression in filter(None, (settings.reward, settings.shaping)):
        names += _files_in(parse(expression, "reward", ["potential", "bonus", *REWARD_NAMES]))
    values = [
        each
        for value in method_settings.values()
        for each in (value if isinstance(value, tuple | list) else [value])
        if isinstance(each, str)
    ]
    references = [*settings.wrapper, *filter(is_file_reference, [*names, *values])]
    inputs = code_inputs([*references, *metric_files(settings.select_by)])
    for value in values:
        if file := _named_file(value):
            inputs[value] = (file,)
    return inputs


def decoder_inputs(decoder_class: str | None) -> Inputs:
    if decoder_class is None:
        return {}
    load_decoder_class(decoder_class)
    return code_inputs(filter(is_file_reference, [decoder_class]))


def code_inputs(references: Iterable[str]) -> Inputs:
    """The files behind each FILE.py:NAME."""
    inputs = {}
    for reference in references:
        load_object(reference)
        written = reference.rpartition(":")[0]
        inputs[written] = _with_neighbours(Path(written).expanduser().absolute())
    return inputs


def digest(paths: Iterable[Path]) -> list[tuple[str, str]]:
    """Each file's name and the hash of its content."""
    return [(path.name, _hash(path, (s := path.stat()).st_mtime_ns, s.st_size)) for path in paths]


@lru_cache(1024)
def _hash(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files_in(terms: list[Term]) -> Iterator[str]:
    for term in terms:
        if term.file:
            yield term.file
        yield from _files_in(term.inner)


def _with_neighbours(path: Path) -> tuple[Path, ...]:
    """The file, and the modules and packages in its folder that it imports."""
    found = [path]
    for file in found:  # it grows
        for name in sorted(_imported_names(file.read_bytes())):
            neighbours = [path.parent / f"{name}.py", *(path.parent / name).rglob("*.py")]
            found += [each for each in neighbours if each.is_file() and each not in found]
    return tuple(sorted(found))


@lru_cache(256)
def _imported_names(source: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # a file of a package that is never imported
        return set()
    modules = [alias.name for each in nodes if isinstance(each, ast.Import) for alias in each.names]
    modules += [each.module for each in nodes if isinstance(each, ast.ImportFrom) and each.module]
    return {module.partition(".")[0] for module in modules}


def _named_file(value: str) -> Path | None:
    """The file, or the run's checkpoint, that a method's setting happens to name."""
    try:
        path = Path(value).expanduser().absolute()
        path = checkpoint_path(path, last=False) if path.is_dir() else path
        return path if value and value not in SHIPPED and path.is_file() else None
    except (OSError, RuntimeError, ValueError):  # text that cannot be a path
        return None
