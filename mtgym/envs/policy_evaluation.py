"""Scoring any policy on a whole split, through the environment."""

from collections.abc import Callable
from typing import Any

import gymnasium

from mtgym.envs.translation import TranslationEnv
from mtgym.errors import MtgymError
from mtgym.metrics import Bleu
from mtgym.metrics.corpus import Evaluation, score_corpus
from mtgym.scoring import segmentation_for


def evaluate_policy(
    policy: Any, env: gymnasium.Env[Any, Any], *, bleu: Bleu | None = None
) -> Evaluation:
    """Play each sentence of the environment's split exactly once, and score the translations.

    Args:
        policy: A function from an observation to an action, an object with such an `act` method, or
            a Stable-Baselines3 model, whose `predict` is called deterministically. If it has
            `reset()`, that is called at the start of each episode.
        env: A single translation environment, wrapped or not.
        bleu: BLEU with options of your own. Its tokenizer is the environment's unless it names one.
    """
    hypotheses, game = play_split(policy, env), _game(env)
    corpus = game.dataset.corpus
    bleu, dataset = bleu or Bleu(), game.dataset
    segmentation = segmentation_for(dataset.task.pair, bleu.given_tokenize or dataset.bleu_tokenize)
    scores = score_corpus(hypotheses, corpus.references, bleu=bleu.adapted(segmentation))
    return Evaluation(scores, corpus.sources, hypotheses, corpus.references)


def play_split(policy: Any, env: gymnasium.Env[Any, Any]) -> list[str]:
    """What the policy writes for each sentence of the environment's split."""
    game, act, hypotheses = _game(env), _action_function(policy), []
    for index in range(len(game.dataset)):
        observation, _ = env.reset(options={"index": index})
        if hasattr(policy, "reset"):
            policy.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(act(observation))
        state = game.save_state()  # `info` has no hypothesis if a wrapper cut the episode short
        hypotheses.append(game.tokenizer.decode(state.prefix[0, : state.prefix_length[0]]))
    return hypotheses


def _game(env: gymnasium.Env[Any, Any]) -> TranslationEnv:
    game = env.unwrapped
    if not isinstance(game, TranslationEnv):
        raise MtgymError(f'Expected gym.make("mtgym/Translation-v0"), got {game}.')
    return game


def _action_function(policy: Any) -> Callable[[Any], Any]:
    if hasattr(policy, "predict"):
        return lambda observation: policy.predict(observation, deterministic=True)[0]
    act = getattr(policy, "act", policy)
    if not callable(act):
        raise MtgymError(f"A policy must be callable or have act() or predict(), got {policy!r}.")
    return act
