"""`mtgym fit-reward`."""

import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from tyro.conf import Positional

from mtgym.cli import parse, print_json, print_table
from mtgym.cli.model_options import OpeningOptions
from mtgym.data import Corpus, printable
from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.errors import require, warn
from mtgym.files import filling
from mtgym.judges.fitting import Label, fit_reward
from mtgym.judges.reward_model import DESCRIPTION, RewardModel
from mtgym.models import Checkpoint
from mtgym.models.history import TrainedOn, of_decoder
from mtgym.models.huggingface.loading import is_huggingface
from mtgym.training import usual_batch, usual_rate
from mtgym.training.evaluation import pair_for, task_for
from mtgym.training.offline.logged_feedback import LOG_SPLIT, Log, columns_taken, held_out_in
from mtgym.training.runs.provenance import sources_alone
from mtgym.training.runs.start_defaults import for_start, start_of

_ROWS = {"learned": "learned", "log_prob": "log p alone", "log_prob_per_token": "log p per token"}
_SETTINGS = ("held_out", "epochs", "lr", "batch_size", "seed")


@dataclass(frozen=True)
class Options(OpeningOptions):
    """Fit a reward model to a log of preferences or ratings. `learned(OUT)` is then a reward.

    It reports how well it does on held-out sources, beside the warm start's log-probability.
    """

    log: Positional[Path]
    """The log: rows of source, chosen and rejected, or of source, translation and rating."""
    init: str
    """The warm start: a run folder, a checkpoint file, a bundled model, or hf:NAME."""
    out: Path
    """The new folder to save the reward model in."""
    held_out: float = 0.1
    """The share of the sources that is kept for the report. As many again choose the head's penalty
    and the epoch. 0 fits to all of them as closely as it can, and reports nothing."""
    epochs: int = 2
    """Passes in which the whole model is trained, after its head. 0 fits the head alone."""
    lr: float = usual_rate(1e-3)
    """The learning rate at the start of these passes, by default 3e-5 for a Hugging Face model."""
    batch_size: int = usual_batch(64)
    """Pairs or ratings in a batch, by default 8 for a Hugging Face model."""
    seed: int = 0
    """Seed of the split and of the training."""
    columns: str | None = None
    """The log's columns, if their names leave a doubt, as for `mtgym train`."""
    task: str | None = None
    """Rows with a source in this task's dev or test are left out. By default the warm start's."""
    json: bool = False
    """Print the report as one JSON object."""

    def __post_init__(self) -> None:
        require(0 <= self.held_out < 0.5, f"held_out must be in [0, 0.5), got {self.held_out}.")
        require(min(self.epochs, self.seed) >= 0, "epochs and seed must not be negative.")
        require(
            0 < self.lr <= 1 <= self.batch_size, "lr must be in (0, 1], and batch_size above 0."
        )


def run(arguments: list[str]) -> None:
    options = parse(Options, "fit-reward", arguments)
    print(printable(columns_taken(options.log, options.columns)), file=sys.stderr)
    log = Log(options.log.expanduser(), options.columns)
    torch.set_num_threads(1)
    pair = pair_for(options.init, options.task, options.pair) if options.task else options.pair
    start = Checkpoint.load(options.init, pair=pair, **options.opening())
    labels, options = _labels(log, start, options), for_start(options, start_of(start))

    sources = sources_alone(Corpus([each.source for each in labels], [()] * len(labels), LOG_SPLIT))
    read = TrainedOn(start.task, start.pair, LOG_SPLIT, sample=sources.sample)
    history = (*of_decoder(start.history), read)
    model = RewardModel(replace(start, training=None, log_linear=None, beam=None, history=history))
    settings = {name: getattr(options, name) for name in _SETTINGS}
    with filling(options.out.expanduser(), last=DESCRIPTION) as folder:
        report = fit_reward(model, labels, **settings)
        model.save(folder, report | {"settings": settings})
    if options.json:
        print_json(report)
    elif (held_out := report.get("held_out")) and not any(held_out.values()):
        warn("No two held-out ratings differ, so there is no figure to report. Raise --held-out.")
    elif held_out:
        figures = list(dict.fromkeys(name for each in held_out.values() for name in each))
        rows = [
            [title, *(f"{held_out[key].get(name, math.nan):.3f}" for name in figures)]
            for key, title in _ROWS.items()
        ]
        print_table(["reward", *figures], rows, f"On {report['held_out_labels']:,} held-out labels")
    print(printable(f"Saved in {options.out}"), file=sys.stderr)


def _labels(log: Log, start: Checkpoint, options: Options) -> list[Label]:
    """The log's rows, without those that a run is scored on or that are too long to train on."""
    tokenizer, labels, held_out = start.decoder.tokenizer, [], set()
    if options.task or not is_huggingface(options.init):
        held_out = held_out_in(task_for(start, options.task, options.pair), log)
    for _, rows in log.lines:
        label = Label(rows[0].source, tuple(row.translation for row in rows), rows[0].rating)
        sides = tokenizer.encode_source(label.source), *map(tokenizer.encode, label.translations)
        if label.source not in held_out and max(map(len, sides)) <= MAX_TRAINING_TOKENS:
            labels.append(label)
    if dropped := len(log.lines) - len(labels):
        warn(
            f"{dropped:,} of {len(log.lines):,} rows are left out: their source is in the task's "
            f"dev or test, or a side has over {MAX_TRAINING_TOKENS} tokens."
        )
    can_learn = len({each.rating for each in labels}) > (0 if log.is_paired else 1)
    require(can_learn, f"{options.log} leaves no pair, and no two ratings that differ.")
    return labels
