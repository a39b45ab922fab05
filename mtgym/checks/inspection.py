"""One episode of a trained model, word by word."""

from dataclasses import dataclass

import torch

from mtgym.errors import require
from mtgym.search import sample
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
        settings: The `reward`, `shaping` and `decoder_class`, as for `load_run`.
    """
    require(top >= 0, f"top must not be negative, got {top}.")
    loaded = load_run(
        run, method=method_file, only_critic=True, split=split, seed=seed or 0, **settings
    )
    method, context, dataset = loaded.method, loaded.context, loaded.context.dataset
    require(0 <= index < len(dataset), f"The index must be from 0 to {len(dataset) - 1}.")
    torch.manual_seed((seed or 0) % 2**64)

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
