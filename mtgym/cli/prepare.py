"""`mtgym prepare`."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.data.languages import parse_pair
from mtgym.data.prepare.reading import Inputs
from mtgym.data.prepare.task_folder import prepare
from mtgym.errors import require

_SPLITS = ("train", "dev", "test")
_Files = Annotated[tuple[Path, ...], arg(metavar="FILE [FILE ...]")]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Turn parallel text into a task folder with train, dev and test splits, without duplicates."""

    files: Positional[_Files] = ()
    """The parallel text: CSV, TSV, JSON Lines, Parquet, TMX, a zip archive, or two text files
    aligned line by line. Files may be compressed. A split that a path or a column states is
    kept."""
    pair: str
    """The language pair, source first, as in de-en."""
    out: Path
    """The task folder to write. It must be new or empty."""
    columns: Annotated[tuple[str, str] | None, arg(metavar="SOURCE TARGET")] = None
    """The source and target columns, by name or by number from 1. By default the columns named
    after the pair's languages, or those named source and target."""
    keep: Annotated[UseAppendAction[list[str]], arg(metavar="NAME")] = field(default_factory=list)
    """A further column to keep beside each source, such as a draft or a domain. Repeatable."""
    source: _Files = ()
    """Line files in the source language, if their names do not say so."""
    target: _Files = ()
    """The references of --source: a file for each source file, or several for a single one."""
    train: _Files = ()
    """Files to train on, whatever their names and columns say. Dev and test are cut from them,
    unless other files are those splits."""
    dev: _Files = ()
    """Files that are the dev split."""
    test: _Files = ()
    """Files that are the test split."""
    dev_size: int | None = None
    """Sentence pairs to hold out as the dev split, unless the input states it. By default a
    tenth, and at most 1,000."""
    test_size: int | None = None
    """Sentence pairs to hold out as the test split, unless the input states it. By default a
    tenth, and at most 2,000."""
    seed: int = 0
    """Seed of the random choice of dev and test sentences."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "prepare", arguments)
    sizes = {"test": options.test_size, "dev": options.dev_size}
    for name, size in sizes.items():
        require(size is None or size >= 0, f"--{name}-size must be 0 or more, got {size}.")
    out = options.out.expanduser()
    report = prepare(_inputs(options), out, sizes, options.seed, options.keep)
    task = shlex.join(["--task", str(options.out), "--pair", options.pair])
    for line in (*report, f"Use it with {task}"):
        print(printable(line))


def _inputs(options: Options) -> Inputs:
    files, sources, targets, *given = (
        [path.expanduser() for path in getattr(options, name)]
        for name in ("files", "source", "target", *_SPLITS)
    )
    splits = {path: name for name, paths in zip(_SPLITS, given, strict=True) for path in paths}
    require(len(splits) == sum(map(len, given)), "A file is given twice in --train, --dev, --test.")
    require(
        len(sources) == len(targets) or len(sources) == 1 < len(targets),
        "Give a --target for each --source, or several for a single one.",
    )
    require(set(sources).isdisjoint(targets), "--source and --target take different files.")
    aligned = [sources + targets] if len(sources) == 1 else list(zip(sources, targets, strict=True))
    paths = [path for path in dict.fromkeys([*files, *splits]) if path not in sources + targets]
    require(bool(paths or aligned), "Name the files, as in `mtgym prepare corpus.csv --pair ...`.")
    return Inputs(paths, parse_pair(options.pair), options.columns, aligned, splits)
