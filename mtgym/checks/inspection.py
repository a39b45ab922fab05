"""One episode of a trained model, word by word."""

import shlex
from dataclasses import dataclass
from typing import Any

import torch

from mtgym.data import Dataset
from mtgym.errors import require, warn
from mtgym.models import Checkpoint
from mtgym.search import sample
from mtgym.training import BaseMethod, RunFolder, RunSettings, load_method, method_names
from mtgym.training.initial_model import saved_settings
from mtgym.training.run_state import RunState


@dataclass(frozen=True)
class Step:
    token: str
    probability: float
    reward: float
    value: float | None
    """The method's estimate of the return before this token, if it has one."""
    alternatives: list[tuple[str, float]]


@dataclass(frozen=True)
class Inspection:
    source: str
    hypothesis: str
    references: tuple[str, ...]
    score: float
    steps: list[Step]


def inspect_episode(
    run: str,
    *,
    index: int,
    split: str,
    top: int,
    seed: int | None,
    method_file: str | None,
    reward: str | None,
    shaping: str | None,
) -> Inspection:
    """Decode one sentence with the run's last checkpoint, the one that holds its critic.

    Args:
        seed: Sample with this seed. None decodes greedily.
        method_file: The `file.py:Class` that the run was trained with, for its values.
    """
    checkpoint = Checkpoint.load(run, last=True)
    folder = RunFolder(run)
    method, payment = _method(folder, method_file), _payment(folder, reward=reward, shaping=shaping)
    dataset = Dataset(
        checkpoint.task,
        pair=checkpoint.pair,
        split=split,
        tokenizer=checkpoint.decoder.tokenizer,
        max_length=checkpoint.max_length,
    )
    require(0 <= index < len(dataset), f"The index must be from 0 to {len(dataset) - 1}.")
    require(top >= 0, f"top must not be negative, got {top}.")
    context = RunState(method, checkpoint, dataset, RunSettings(seed=seed or 0, **payment)).context
    if checkpoint.training and type(method) is not BaseMethod:
        method.load_state_dict(checkpoint.training["context"]["method"])

    batch, tokenizer = context.batch([index]), context.tokenizer
    temperature = 0.0 if seed is None else 1.0
    written = sample(context.decoder, batch.sources, batch.caps, temperature=temperature).sequences
    rollout = context.play(batch, written)
    with torch.no_grad():
        predictions = context.predict(batch, rollout.sequences)
        values = method.values(context, rollout)
    distributions = predictions.spread(predictions.logits.softmax(dim=-1))[0]
    steps = []
    for t, token in enumerate(rollout.sequences.tolist()[0]):
        likeliest = distributions[t].argsort(descending=True)[: top + 1].tolist()
        others = [action for action in likeliest if action != token and distributions[t, action]]
        steps.append(
            Step(
                tokenizer.token(token),
                distributions[t, token].item(),
                rollout.rewards[0, t].item(),
                None if values is None else values[0, t].item(),
                [(tokenizer.token(a), distributions[t, a].item()) for a in others[:top]],
            )
        )
    corpus = dataset.corpus
    return Inspection(
        corpus.sources[index],
        rollout.hypotheses[0],
        corpus.references[index],
        rollout.scores.item(),
        steps,
    )


def _method(folder: RunFolder, method_file: str | None) -> BaseMethod:
    """The run's method, unless building it would run code that only the folder names."""
    if not folder.exists():
        return BaseMethod()
    description = folder.description()
    name = method_file or description["method"]
    if not method_file and name not in method_names():
        warn(f"Values are left out. To see them, add --method FILE.py:{name}.")
        return BaseMethod()
    kind = load_method(name)
    return BaseMethod() if kind.values is BaseMethod.values else saved_settings(folder, kind)[0]


def _payment(folder: RunFolder, **given: str | None) -> dict[str, Any]:
    """The reward and shaping that were given, or else the run's own, unless those are code."""
    saved = folder.description()["settings"] if folder.exists() else {}
    payment = {}
    for key, value in given.items():
        if not value and ".py:" in (saved.get(key) or ""):
            flag = f"--{key} {shlex.quote(saved[key])}"
            warn(f"The run's {key} is code, so it is left out unless you add {flag}")
        elif value or saved.get(key):
            payment[key] = value or saved[key]
    return payment
