"""`mtgym export`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.data.huggingface import SOURCE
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
    merge: bool = False
    """For a run with --lora: write the whole model with the adapter merged in, not the adapter."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)
    checkpoint = Checkpoint.load(options.run, last=options.last)
    framing = checkpoint.export(options.dir, merge=options.merge)
    if SOURCE in framing:
        advice = f" Its prompt is {framing!r}."
    else:
        advice = f" Start each source with {framing.strip() + ' '!r}." if framing else ""
    print(printable(f"Exported to {options.dir}.{advice}"), file=sys.stderr)
