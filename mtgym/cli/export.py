"""`mtgym export`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.data.tokenizers.causal import CausalTokenizer
from mtgym.data.tokenizers.huggingface import SOURCE
from mtgym.models import Checkpoint
from mtgym.models.huggingface.reading import ADAPTER_CONFIG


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
        tokenizer = checkpoint.decoder.tokenizer
        if isinstance(tokenizer, CausalTokenizer) and not tokenizer.framing.before_source:
            advice += " Tokenize it with add_special_tokens=False."
    else:
        advice = f" Start each source with {framing.strip() + ' '!r}." if framing else ""
    if (options.dir.expanduser() / ADAPTER_CONFIG).is_file():
        advice += (
            " An adapter runs with its base's generation settings, so give generate "
            f"generation_config=GenerationConfig.from_pretrained({str(options.dir)!r}), "
            "which has do_sample=False."
        )
    print(printable(f"Exported to {options.dir}.{advice}"), file=sys.stderr)
