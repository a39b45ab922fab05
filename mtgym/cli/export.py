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
    """Export a fine-tuned Hugging Face model to a folder that `from_pretrained` loads."""

    run: Positional[str]
    """A run folder or a checkpoint file. The run must have started from hf:NAME."""
    dir: Positional[Path]
    """The folder to write. It must be new or empty."""
    last: bool = False
    """Use the run's last checkpoint instead of the one that scored best on the dev split."""
    merge: bool = False
    """For a run trained with --lora: write the whole model with the adapter merged in, instead of
    the adapter alone."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)
    checkpoint = Checkpoint.load(options.run, last=options.last)
    framing = checkpoint.export(options.dir, merge=options.merge)
    if SOURCE in framing:
        advice = f" Its prompt is {framing!r}."
    else:
        advice = f" Start each source with {framing.strip() + ' '!r}." if framing else ""
    print(printable(f"Exported to {options.dir}.{advice}"), file=sys.stderr)
