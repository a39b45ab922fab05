"""The files that a run reads. Their content identifies the run, and a cluster is sent them."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from mtgym.data import Task
from mtgym.errors import MtgymError
from mtgym.expressions import Term, parse
from mtgym.metrics.metric_names import metric_names
from mtgym.models.checkpoint_files import SHIPPED, checkpoint_path
from mtgym.plugins import is_file_reference, load_object
from mtgym.rewards.reward_names import reward_names
from mtgym.training import RunSettings
from mtgym.training.runs.run_folder import file_digest

Inputs = dict[str, tuple[Path, ...]]
"""Each path as the settings spell it, and the files behind it."""
Digest = list[tuple[str, str]]
"""Each file's name and the hash of its content."""
Sources = dict[str, Digest]
"""The files of each package that defines a method."""


def task_inputs(task: Task) -> Inputs:
    folder = Path(task.name)
    if not folder.is_absolute():
        return {}
    prefixes = tuple(f"{split}." for split in task.split_names)
    files = (path for path in folder.iterdir() if path.name.lower().startswith(prefixes))
    return {task.name: tuple(sorted(path for path in files if path.is_file()))}


def setting_inputs(settings: RunSettings) -> Inputs:
    """What a run's settings name."""
    named = settings.reward, settings.shaping, settings.select_by, settings.decoder_class
    inputs = named_inputs(*named, settings.wrapper, settings.metric)
    for reference in settings.wrapper:
        load_object(reference)
    return inputs


def named_inputs(*values: Any) -> Inputs:
    """The code, files and models that values name, alone or within a reward, metric or decoding.

    The user's code is loaded here, so that it fails early.
    """
    inputs: Inputs = {}
    for value in values:
        if isinstance(value, tuple | list):
            inputs |= named_inputs(*value)
        elif isinstance(value, str):
            inputs |= _data(value)
            known, terms = reward_names(), []
            with suppress(MtgymError):  # a method's setting may be any text
                terms = parse(value, "setting", known)
            for term in _flattened(terms):
                inputs |= _term_inputs(term, known)
    return inputs


def data_inputs(values: Iterable[Any], runs: Path) -> Inputs:
    """What a method's settings or an environment's options name, with any folders.

    A folder within the benchmark's own is for output, and one around it or the project is no data.
    """
    inputs: Inputs = {}
    for value in values:
        if isinstance(value, tuple | list | dict):
            inputs |= data_inputs(value.values() if isinstance(value, dict) else value, runs)
        elif isinstance(value, str | Path):
            inputs |= named_inputs(str(value))
            with suppress(OSError, RuntimeError, ValueError):  # text that cannot be a path
                path, out = Path(value).expanduser().resolve(), runs.resolve().parent
                is_around = path in (*out.parents, Path.cwd(), *Path.cwd().parents)
                if str(value) not in inputs and not (is_around or path.is_relative_to(out)):
                    inputs |= _data(str(value), any_folder=True)
    return inputs


def sources_of(kind: type) -> Sources:
    """The packages of a class and its bases. mtgym itself has a version."""
    sources = {}
    for name in dict.fromkeys(each.__module__.partition(".")[0] for each in kind.__mro__):
        module = sys.modules.get(name) if name != "mtgym" else None
        if folders := getattr(module, "__path__", None):
            sources[name] = digest(sorted(f for each in folders for f in Path(each).rglob("*.py")))
        elif file := getattr(module, "__file__", None):
            sources[name] = digest([Path(file)])
    return sources


def digest(paths: Iterable[Path]) -> Digest:
    return [(path.name, _hash(path, (s := path.stat()).st_mtime_ns, s.st_size)) for path in paths]


@lru_cache(1024)
def _hash(path: Path, *_version: int) -> str:
    return str(file_digest(path))


def _flattened(terms: list[Term]) -> Iterator[Term]:
    for term in terms:
        yield term
        yield from _flattened(term.inner)


def _term_inputs(term: Term, known: list[str]) -> Inputs:
    if is_file_reference(term.file):
        load_object(term.file)
        written = term.file.rpartition(":")[0]
        return {written: _with_neighbours(Path(written).expanduser().absolute())}
    # Neither `noisy(bleu)` nor `beam(5)` names a folder, but `scorer(length)` does.
    argument = term.argument.strip("'\"")
    is_path = term.name in metric_names() or not (argument in known or argument.isdecimal())
    options = named_inputs([value.strip("'\"") for value in term.options.values()])
    return options | (_data(argument, any_folder=True) if is_path else {})


def _data(value: str, *, any_folder: bool = False) -> Inputs:
    """The file or the model that a value names, or with `any_folder` all that a folder holds."""
    written, files = value.removeprefix("hf:"), []
    if not written or value in SHIPPED:
        return {}
    with suppress(OSError, RuntimeError, ValueError):  # text that cannot be a path
        path = Path(written).expanduser().absolute()
        if not path.is_dir():
            files = [path]
        elif any_folder or written != value or (path / "config.json").exists():
            files = sorted(f for f in path.rglob("*") if "/." not in f"/{f.relative_to(path)}")
        else:
            files = [checkpoint_path(path, last=False)]
        if found := tuple(filter(Path.is_file, files)):
            return {written: found}
    return {}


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
