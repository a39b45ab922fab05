"""`mtgym prepare`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.data.languages import language_code, parse_pair
from mtgym.data.prepare.choice import Wanted
from mtgym.data.prepare.task_folder import prepare
from mtgym.errors import require


@dataclass(frozen=True)
class Options:
    """Turn parallel text into a task folder with train, dev and test splits, without duplicates."""

    files: Annotated[Positional[list[Path]], arg(metavar="FILE [FILE ...]")]
    """The parallel text: CSV, TSV, JSON Lines, Parquet, TMX, a zip archive, or two text files
    aligned line by line. Files may be compressed."""
    pair: str
    """The language pair, source first, as in de-en."""
    out: Path
    """The task folder to write. It must be new or empty."""
    columns: Annotated[tuple[str, str] | None, arg(metavar="SOURCE TARGET")] = None
    """The source and target columns, by name or by number from 1. By default the columns named
    after the pair's language codes, or those named source and target."""
    dev_size: int | None = None
    """Sentence pairs to hold out as the dev split, unless a file is named as dev. By default a
    tenth, and at most 1,000."""
    test_size: int | None = None
    """Sentence pairs to hold out as the test split, unless a file is named as test. By default a
    tenth, and at most 2,000."""
    seed: int = 0
    """Seed of the random choice of dev and test sentences."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "prepare", arguments)
    require(bool(options.files), "Name the files, as in `mtgym prepare corpus.csv --pair ...`.")
    sizes = {"test": options.test_size, "dev": options.dev_size}
    for name, size in sizes.items():
        require(size is None or size >= 0, f"--{name}-size must be 0 or more, got {size}.")
    if options.columns:
        source, target = map(language_code, options.columns)
        require(source != target, "--columns takes two different columns.")
    wanted = Wanted(parse_pair(options.pair), options.columns)
    paths = [path.expanduser() for path in options.files]
    report = prepare(paths, wanted, options.out.expanduser(), sizes, options.seed)
    task = shlex.join(["--task", str(options.out), "--pair", options.pair])
    for line in (*report, f"Use it with {task}"):
        print(printable(line))
