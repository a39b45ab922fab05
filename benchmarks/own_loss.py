"""Measure a run's own loss on fixed training sentences, at its warm start and at `last`.

    mtgym train bso --init pretrained-full --out RUN
    python benchmarks/own_loss.py RUN

Both models meet the same sentences, references and random numbers. Each does its own search or
sampling, so the loss is that model's own. An annealed setting is held at the end of its schedule.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mtgym.training import RunFolder, load_method
from mtgym.training.budget import Spent
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import saved_settings, start_new

SEED = 12345
BATCH_SIZE = 50
OWN_TERMS = ("risk", "hinge")  # logged apart from any likelihood mix


@torch.no_grad()
def batch_losses(folder: RunFolder, *, trained: bool, sentences: int) -> np.ndarray:
    """The mean loss of a source in each batch."""
    method, settings = saved_settings(folder, load_method(folder.description()["method"]))
    init = str(folder.last) if trained else settings.init
    settings = replace(settings, init=init, seed=SEED, steps=1, episodes=None, seconds=None)
    run = RunState(method, *start_new(method, settings))
    run.budget.set(Spent(steps=1))
    context = run.context
    losses = []
    for number in range(sentences // BATCH_SIZE):
        torch.manual_seed(SEED + number)
        loss = method.loss(context, context.next_batch(BATCH_SIZE)).item()
        logged = run.take_log()
        losses.append(next((logged[term] for term in OWN_TERMS if term in logged), loss))
    return np.array(losses)


def report(run: Path, sentences: int) -> None:
    folder = RunFolder(run)
    before, after = (
        batch_losses(folder, trained=trained, sentences=sentences) for trained in (False, True)
    )
    change = after - before
    print(
        f"{folder.description()['method']}: {before.mean():.4f} -> {after.mean():.4f} "
        f"({change.mean():+.4f}, standard error {change.std(ddof=1) / len(change) ** 0.5:.4f}) "
        f"on {len(change) * BATCH_SIZE:,} sources",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--sentences", type=int, default=4000)
    options = parser.parse_args()
    if options.sentences < 2 * BATCH_SIZE:
        parser.error(f"--sentences must be at least {2 * BATCH_SIZE}")
    torch.set_num_threads(1)
    for each in options.runs:
        report(each, options.sentences)
