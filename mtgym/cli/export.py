"""`mtgym export`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.models import Checkpoint


@dataclass(frozen=True)
class Options:
    """Write a run that began from hf:NAME as a folder that `from_pretrained` loads."""

    run: Positional[str]
    """A run folder or a checkpoint file."""
    dir: Positional[Path]
    """A new or empty folder."""
    last: bool = False
    """Use the last checkpoint, and not the best on dev."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)
    prefix = Checkpoint.load(options.run, last=options.last).export(options.dir)
    advice = f" Start each source with {prefix.strip() + ' '!r}." if prefix else ""
    print(printable(f"Exported to {options.dir}.{advice}"), file=sys.stderr)
