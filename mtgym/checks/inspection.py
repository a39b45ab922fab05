"""One episode of a trained model, word by word."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from mtgym.errors import require
from mtgym.training import Context
from mtgym.training.runs.loaded_run import load_run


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
    frame: str | None = None
    """For a policy in one of mtgym's environments, what that rendered at the end."""


def inspect_episode(
    run: str,
    *,
    index: int,
    split: str,
    top: int,
    seed: int | None,
    method_file: str | None,
    **settings: str | None,
) -> Inspection:
    """Decode one sentence with the run's last checkpoint, the one that holds its critic.

    Args:
        seed: Sample with this seed. None decodes greedily.
        method_file: The `file.py:Class` that the run was trained with, for its values.
        settings: The `reward`, `shaping`, `env` and `decoder_class`, as for `load_run`.
    """
    require(top >= 0, f"top must not be negative, got {top}.")
    loaded = load_run(
        run, method=method_file, only_critic=True, split=split, seed=seed or 0, **settings
    )
    method, context, dataset = loaded.method, loaded.context, loaded.context.dataset
    require(0 <= index < len(dataset), f"The index must be from 0 to {len(dataset) - 1}.")
    torch.manual_seed((seed or 0) % 2**64)

    batch = context.batch([index])
    rollout = context.rollout(batch, temperature=0.0 if seed is None else 1.0, log=False)
    with torch.no_grad():
        predictions = context.predict(batch, rollout.sequences)
        values = method.values(context, rollout)
    distributions = predictions.spread(predictions.logits.softmax(dim=-1))[0]
    (actions,), steps = rollout.sequences.tolist(), []
    namers, frame = _shown(context, index, actions)
    for t, (token, name) in enumerate(zip(actions, namers, strict=True)):
        likeliest = distributions[t].argsort(descending=True)[: top + 1].tolist()
        others = [action for action in likeliest if action != token and distributions[t, action]]
        steps.append(
            Step(
                name(token),
                distributions[t, token].item(),
                rollout.rewards[0, t].item(),
                None if values is None else values[0, t].item(),
                [(name(a), distributions[t, a].item()) for a in others[:top]],
            )
        )
    corpus = dataset.corpus
    return Inspection(
        corpus.sources[index],
        rollout.hypotheses[0],
        corpus.references[index],
        rollout.scores.item(),
        steps,
        frame,
    )


def _shown(
    context: Context, index: int, actions: list[int]
) -> tuple[list[Callable[[int], str]], str | None]:
    """For each step, a function that names its actions; and the environment's last frame."""
    problem, dataset = context.settings.problem, context.dataset
    if problem.env is None or not problem.is_ours:
        return [str if problem.env else context.tokenizer.token] * len(actions), None
    env: Any = problem.make(task=dataset.task, split=dataset.split, render_mode="ansi").unwrapped
    env.reset(options={"index": index})
    namers = []
    for action in actions:
        has_names = hasattr(env, "get_action_meanings")
        namers.append(env.get_action_meanings().__getitem__ if has_names else env.tokenizer.token)
        env.step(action)
    return namers, env.render()
