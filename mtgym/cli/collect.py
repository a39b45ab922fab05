"""`mtgym collect`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from tyro.conf import Positional

from mtgym.cli import parse
from mtgym.data import printable
from mtgym.training import RunSettings, collect


@dataclass(frozen=True)
class Options:
    """Sample translations, pay each its reward, and write them as a log for `train --log`."""

    run: Positional[str]
    """A run folder, a checkpoint file, hf:NAME, pretrained or pretrained-full."""
    episodes: int
    """Rows to write."""
    out: Path
    """A new JSON Lines file."""
    samples: int = 1
    """Episodes for each source, on each pass over the split."""
    temperature: float = 0.8
    """Samples are drawn from softmax(logits / temperature), and log_prob is under that."""
    seed: int = 0
    """The same seed gives the same log."""
    reward: str = "bleu"
    """A reward's name, a weighted sum, or FILE.py:FUNCTION."""
    task: str | None = None
    """A task's name or folder. By default the run's own."""
    pair: str | None = None
    """The direction, as in de-en. By default the run's own."""
    split: str = "train"
    """The split whose sources are translated."""
    prefix: str | None = None
    """With hf:NAME: the text before each source. For T5 it follows from --pair."""
    languages: str | None = None
    """With hf:NAME: its codes for the pair, as in eng_Latn-deu_Latn, if it has its own."""
    prompt: str | None = None
    """With hf:NAME: a template with {source}. By default a language model's chat template."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the model runs."""
    threads: int = 1
    """torch threads."""


def run(arguments: list[str]) -> None:
    options = dict(vars(parse(Options, "collect", arguments)))
    out, samples, temperature = (options.pop(name) for name in ("out", "samples", "temperature"))
    settings = RunSettings(init=options.pop("run"), **options)
    torch.set_num_threads(settings.threads)
    collect(out, settings, samples=samples, temperature=temperature)
    print(printable(f"Wrote {settings.episodes:,} episodes to {out}"), file=sys.stderr)
