"""Scoring any policy on a whole split, through the environment."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from mtgym.data import Dataset
from mtgym.envs.episodes import MOST_STEPS, mean_statistics, play
from mtgym.envs.user_envs import numbers_in
from mtgym.errors import MtgymError, require
from mtgym.metrics import Bleu
from mtgym.metrics.corpus import Evaluation, score_corpus
from mtgym.scoring import segmentation_for

Info = dict[str, Any]


def evaluate_policy(
    policy: Any, env: gymnasium.Env[Any, Any] | VectorEnv, *, bleu: Bleu | None = None
) -> Evaluation:
    """Play each sentence of the environment's split exactly once, and score the translations.

    Args:
        policy: A function from an observation to an action, an object with such an `act` method, or
            a Stable-Baselines3 model, whose `predict` is called deterministically. If it has
            `reset()`, that is called at the start of each episode.
        env: Any of mtgym's environments, wrapped or not. A vector one is faster. It needs flat
            observations, `autoreset_mode="Disabled"` and a policy that takes batches.
        bleu: BLEU with options of your own. Its tokenizer is the environment's unless it names one.
    """
    dataset = getattr(env.unwrapped, "dataset", None)
    if not isinstance(dataset, Dataset):
        raise MtgymError(f"Expected an environment whose `dataset` is a Dataset, got {env}.")
    infos, corpus, bleu = play_split(policy, env, len(dataset)), dataset.corpus, bleu or Bleu()
    hypotheses = [info["hypothesis"] for info in infos]
    segmentation = segmentation_for(dataset.task.pair, bleu.given_tokenize or dataset.bleu_tokenize)
    scores = score_corpus(hypotheses, corpus.references, bleu=bleu.adapted(segmentation))
    numbers = [numbers_in(info.get("statistics", {})) for info in infos]
    names = dict.fromkeys(name for each in numbers for name in each)
    means = mean_statistics({name: [each.get(name, np.nan) for each in numbers] for name in names})
    return Evaluation(scores, corpus.sources, hypotheses, corpus.references, means, infos)


def play_split(policy: Any, env: Any, sentences: int) -> list[Info]:
    """Play the sentences from 0 on, and return the last `info` of each, with its `hypothesis`."""
    act = action_function(policy)
    if not isinstance(env, VectorEnv):
        return [_play_one(policy, act, env, index) for index in range(sentences)]
    require(
        env.metadata["autoreset_mode"] is AutoresetMode.DISABLED
        and isinstance(env.single_observation_space, gymnasium.spaces.Box)
        and not hasattr(policy, "reset"),
        "A vector environment needs autoreset_mode='Disabled', flat observations and a policy "
        "without reset(). Otherwise pass a single one.",
    )
    played = play(env, np.arange(sentences), lambda places, t, seen: act(seen))
    require(None not in played.hypotheses, "An episode ended without a hypothesis in its info.")
    return played.infos


def _play_one(policy: Any, act: Callable[[Any], Any], env: Any, index: int) -> Info:
    observation, _ = env.reset(options={"index": index})
    if hasattr(policy, "reset"):
        policy.reset()
    for _ in range(MOST_STEPS):
        observation, _, terminated, truncated, info = env.step(act(observation))
        if terminated or truncated:
            # Ours have none in `info` with text_info=False, or if a wrapper cut the episode short.
            return info if "hypothesis" in info else info | {"hypothesis": env.unwrapped.written()}
    raise MtgymError(f"The episode of sentence {index} has not ended after {MOST_STEPS:,} steps.")


def action_function(policy: Any) -> Callable[[Any], Any]:
    """Return the function by which a policy turns an observation into an action."""
    if hasattr(policy, "predict"):
        return lambda observation: policy.predict(observation, deterministic=True)[0]
    act = getattr(policy, "act", policy)
    if not callable(act):
        raise MtgymError(f"A policy must be callable or have act() or predict(), got {policy!r}.")
    return act
