"""`mtgym fit-reward`."""

import math
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

import torch
from tyro.conf import Positional

from mtgym.cli import parse, print_json, print_table
from mtgym.data import Corpus, printable
from mtgym.data.dataset import MAX_TRAINING_TOKENS, held_out_sources
from mtgym.data.feedback_log import read_log
from mtgym.errors import require, warn
from mtgym.files import filling
from mtgym.judges.fitting import FitSettings, Label, fit_reward
from mtgym.judges.reward_model import DESCRIPTION, RewardModel
from mtgym.models import Checkpoint
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.training.evaluation import pair_for, task_for
from mtgym.training.offline.logged_feedback import columns_taken

_ROWS = {"learned": "learned", "log_prob": "log p alone", "log_prob_per_token": "log p per token"}


@dataclass(frozen=True)
class Options(FitSettings):
    """Fit a reward model to a log of preferences or ratings. `learned(OUT)` is then a reward.

    It reports how well it does on held-out sources, beside the warm start's log-probability.
    """

    log: Positional[Path]
    """The log: rows of source, chosen and rejected, or of source, translation and rating."""
    init: str
    """The warm start: a run folder, a checkpoint file, a bundled model, or hf:NAME."""
    out: Path
    """The new folder to save the reward model in."""
    columns: str | None = None
    """The log's columns, if their names leave a doubt, as for `mtgym train`."""
    task: str | None = None
    """Rows with a source in this task's dev or test are left out. By default the warm start's."""
    pair: str | None = None
    """The language pair, source first, as in de-en. By default the warm start's."""
    prefix: str | None = None
    """For hf:NAME: text to put before each source sentence."""
    languages: str | None = None
    """For hf:NAME: the model's own codes for the two languages."""
    prompt: str | None = None
    """For hf:NAME: a prompt template that contains {source}."""
    device: Literal["cpu", "cuda"] = "cpu"
    """The device that the model runs on."""
    json: bool = False
    """Print the report as one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "fit-reward", arguments)
    labels = _read(options.log.expanduser(), options.columns)
    torch.set_num_threads(1)
    opening = {name: getattr(options, name) for name in ("prefix", "languages", "prompt")}
    pair = pair_for(options.init, options.task, options.pair) if options.task else options.pair
    checkpoint = Checkpoint.load(options.init, pair=pair, device=options.device, **opening)
    checkpoint = replace(checkpoint, training=None, log_linear=None, beam=None)
    labels = _usable(labels, checkpoint, options)
    with filling(options.out.expanduser(), last=DESCRIPTION) as folder:
        model = RewardModel(checkpoint)
        report = fit_reward(model, labels, options)
        settings = {each.name: getattr(options, each.name) for each in fields(FitSettings)}
        model.save(folder, report | {"settings": settings})
    if options.json:
        print_json(report)
    elif held_out := report.get("held_out"):
        figures = list(dict.fromkeys(name for each in held_out.values() for name in each))
        rows = [
            [title, *(f"{held_out[key].get(name, math.nan):.3f}" for name in figures)]
            for key, title in _ROWS.items()
        ]
        print_table(["reward", *figures], rows, f"On {report['held_out_labels']:,} held-out labels")
    print(printable(f"Saved in {options.out}"), file=sys.stderr)


def _read(path: Path, columns: str | None) -> list[Label]:
    print(printable(columns_taken(path, columns)), file=sys.stderr)
    rows = (row for _, row in read_log(path, columns))
    labels = [Label(row.source, (row.translation,), row.rating) for row in rows]
    require(len({each.rating for each in labels}) > 1, f"{path} has no two ratings that differ.")
    return labels


def _usable(labels: list[Label], checkpoint: Checkpoint, options: Options) -> list[Label]:
    """Leave out what a run will be scored on, and what is too long to train on."""
    tokenizer, sources = checkpoint.decoder.tokenizer, [each.source for each in labels]
    lengths = (
        max(len(tokenizer.encode_source(source)), *(len(tokenizer.encode(y)) for y in texts))
        for source, texts, _ in labels
    )
    causes = {f"have over {MAX_TRAINING_TOKENS} tokens": [n > MAX_TRAINING_TOKENS for n in lengths]}
    if options.task or not is_huggingface(options.init):
        task = task_for(checkpoint, options.task, options.pair)
        held_out = held_out_sources(task, Corpus(sources, [()] * len(sources), "log"))
        causes[f"have a source of {task.name}'s dev or test"] = held_out.tolist()
    for cause, rows in causes.items():
        if any(rows):
            warn(f"{sum(rows):,} of {len(rows):,} rows are left out, since they {cause}.")
    kept = [each for each, *faults in zip(labels, *causes.values(), strict=True) if not any(faults)]
    require(bool(kept), f"{options.log} has no row to learn from.")
    return kept
