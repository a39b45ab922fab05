"""`mtgym inspect`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from tyro.conf import Positional

from mtgym.cli import parse, print_json, print_table
from mtgym.data import printable
from mtgym.errors import require
from mtgym.training import Context, load_run


@dataclass(frozen=True)
class Options:
    """Translate one sentence with a run's last checkpoint, and show it token by token.

    Each row has the token's probability, its reward, the state's value if the method estimates one,
    and the likeliest other tokens. For a run with --env the rows are actions, and what the
    environment renders comes last.
    """

    run: Positional[str]
    """The model: a run folder, a checkpoint file, or one of the bundled models pretrained and
    pretrained-full."""
    index: int = 0
    """The position of the sentence in the split, counted from 0."""
    split: str = "dev"
    """The split to take the sentence from."""
    top: int = 3
    """How many alternative tokens to show at each step."""
    seed: int | None = None
    """Sample the translation with this seed, at temperature 1. By default decoding is greedy."""
    reward: str | None = None
    """The reward to show, written as for `mtgym train`. By default the run's own, but one that
    names a Python file is used only if you give it again here."""
    shaping: str | None = None
    """The reward shaping to show, written as for `mtgym train`. By default the run's own, but one
    that names a Python file is used only if you give it again here."""
    env: str | None = None
    """The environment as FILE.py:FUNCTION, if the run used one of your own."""
    method: str | None = None
    """The method's class as FILE.py:CLASS, if the run used a method of your own. It is needed to
    show that method's value estimates."""
    decoder_class: str | None = None
    """The model's class as FILE.py:CLASS, if the run used a decoder class of your own."""
    json: bool = False
    """Print the result as one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "inspect", arguments)
    episode = _episode(options)
    if options.json:
        print_json(episode)
        return
    print(printable(f"source:     {episode['source']}"))
    print(printable(f"hypothesis: {episode['hypothesis']}"))
    for reference in episode["references"]:
        print(printable(f"reference:  {reference}"))
    print(f"score:      {episode['score']:.3f}")
    rows = [
        [
            step["token"],
            f"{step['probability']:.3f}",
            f"{step['reward']:+.3f}",
            "-" if step["value"] is None else f"{step['value']:.3f}",
            "  ".join(f"{token} {probability:.3f}" for token, probability in step["alternatives"]),
        ]
        for step in episode["steps"]
    ]
    print_table(["action", "probability", "reward", "value", "alternatives"], rows)
    print(episode["frame"] or "", end="")


@torch.no_grad()
def _episode(options: Options) -> dict[str, Any]:
    """Play the sentence, and return what `--json` prints. A step's value is from before it."""
    index, top, seed = options.index, options.top, options.seed or 0
    require(top >= 0, f"top must not be negative, got {top}.")
    names = "method", "split", "reward", "shaping", "env", "decoder_class"
    given = {name: getattr(options, name) for name in names}
    loaded = load_run(options.run, only_critic=True, seed=seed, **given)
    context, corpus = loaded.context, loaded.context.dataset.corpus
    require(0 <= index < len(corpus), f"The index must be from 0 to {len(corpus) - 1}.")
    torch.manual_seed(seed % 2**64)

    batch = context.batch([index])
    rollout = context.rollout(batch, temperature=0.0 if options.seed is None else 1.0, log=False)
    predictions = context.predict(batch, rollout.sequences)
    values = loaded.method.values(context, rollout)
    distributions = predictions.spread(predictions.logits.softmax(dim=-1))[0]
    (actions,), steps = rollout.sequences.tolist(), []
    namers, frame = _shown(context, index, actions)
    for t, (token, name) in enumerate(zip(actions, namers, strict=True)):
        likeliest = distributions[t].argsort(descending=True)[: top + 1].tolist()
        others = [action for action in likeliest if action != token and distributions[t, action]]
        step = {
            "token": name(token),
            "probability": distributions[t, token].item(),
            "reward": rollout.rewards[0, t].item(),
            "value": None if values is None else values[0, t].item(),
            "alternatives": [(name(a), distributions[t, a].item()) for a in others[:top]],
        }
        steps.append(step)
    return {
        "source": corpus.sources[index],
        "hypothesis": rollout.hypotheses[0],
        "references": corpus.references[index],
        "score": rollout.scores.item(),
        "steps": steps,
        "frame": frame,
    }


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
