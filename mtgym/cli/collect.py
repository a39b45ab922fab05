"""`mtgym collect`."""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from mtgym.cli import parse
from mtgym.cli.model_options import RunOptions
from mtgym.data import printable
from mtgym.training import RunSettings, collect


@dataclass(frozen=True, kw_only=True)
class Options(RunOptions):
    """Sample translations from a model, and write them with their rewards to a log file.

    Use the log for offline learning with `mtgym train METHOD --log`, or with `mtgym estimate`.
    """

    episodes: int
    """How many translations to sample. Each is one row of the log, or half of a pair."""
    out: Path
    """The JSON Lines file to write, which must be new. .gz, .xz or .bz2 compresses it."""
    pairs: bool = False
    """Write source, chosen and rejected: which of two samples the reward prefers. Ties are left
    out."""
    samples: int = 1
    """Translations sampled for each source sentence, on each pass over the split. With --pairs,
    at least 2."""
    temperature: float = 0.8
    """Translations are sampled from softmax(logits / temperature). The log's log_prob field is
    under that distribution."""
    seed: int = 0
    """Random seed. The same seed gives the same log."""
    reward: str = "bleu"
    """The reward: a name such as bleu or chrf, a weighted sum such as "chrf - 0.5*repetition", or
    your own FILE.py:FUNCTION."""
    task: str | None = None
    """The task to take source sentences from, as a name or a folder. By default the run's own."""
    split: str = "train"
    """The split whose sources are translated."""


def run(arguments: list[str]) -> None:
    options = dict(vars(parse(Options, "collect", arguments)))
    own = {name: options.pop(name) for name in ("out", "samples", "temperature", "pairs")}
    settings = RunSettings(init=options.pop("run"), **options)
    torch.set_num_threads(settings.threads)
    rows = collect(settings=settings, **own)
    message = f"Wrote {rows:,} {'pairs' if own['pairs'] else 'episodes'} to {own['out']}"
    if own["pairs"]:
        message += f", and left out {options['episodes'] // 2 - rows:,} ties"
    print(printable(message), file=sys.stderr)
