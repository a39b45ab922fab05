"""Deep Q-learning (Mnih et al., 2015), with double Q and n-step targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from mtgym.data import Tokenizer
from mtgym.models import Decoder, Predictions, Sequences
from mtgym.training import (
    Batch,
    Context,
    Method,
    Rollout,
    by_start,
    frozen_copy,
    usual_batch,
    usual_rate,
)
from mtgym_agents.q_learning import log_advantages
from mtgym_agents.replay import Episodes, Replay
from mtgym_agents.temporal_difference import following, log_fit, move_towards, td_loss
from mtgym_agents.values import ValueHead, additions, require_shares


def n_step_targets(
    rewards: Tensor, best: Tensor, was_greedy: Tensor, *, gamma: float, steps: int
) -> Tensor:
    """(R, T) rₜ + γ · rₜ₊₁ + … + γⁿ · maxₐ Q′(hₜ₊ₙ, a), cut short before an exploring step.

    The cut keeps the optimal Q a fixed point, whichever policy wrote the episode.

    Args:
        best: (R, T) maxₐ Q′(hₜ, a), 0 at padding.
        was_greedy: (R, T) whether yₜ is the word that the agent would now choose.
    """
    targets = best
    for _ in range(steps):
        targets = rewards + gamma * following(torch.where(was_greedy, targets, best))
    return targets


@dataclass(frozen=True)
class EpsilonGreedy:
    """A scorer that takes `agent`'s best word, or with chance ε draws one from `explorer`."""

    agent: Decoder
    explorer: Decoder
    epsilon: float
    temperature: float

    @property
    def tokenizer(self) -> Tokenizer:
        return self.agent.tokenizer

    def encode(self, sources: Sequences) -> Any:
        return self.agent.encode(sources), self.explorer.encode(sources)

    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
        values, own = self.agent.step(state[0], tokens)
        scores, other = self.explorer.step(state[1], tokens)
        chances = self.epsilon * (scores / self.temperature).softmax(dim=-1)
        chances[torch.arange(len(values)), values.max(dim=-1).indices] += 1 - self.epsilon
        return chances.log(), (own, other)

    def select(self, state: Any, rows: Tensor) -> Any:
        return self.agent.select(state[0], rows), self.explorer.select(state[1], rows)


@dataclass(kw_only=True)
class DeepQ(Method):
    """Deep Q-learning with a replay buffer, a target network and double Q-learning.

    The translation model is the Q-network, so greedy decoding takes the token with the highest Q.
    With a learned state offset U and the target network Q′ (Mnih et al., 2015):

        Q(h, a) = U(h) + scale · log p(a | h)
        Q(hₜ, yₜ) is fitted to rₜ + γ · Q′(hₜ₊₁, argmaxₐ Q(hₜ₊₁, a))

    By default rₜ includes a penalty on tokens that the initial model finds unlikely: see `anchor`.
    """

    family: ClassVar[str] = "value-based"
    default_episodes: ClassVar[int] = 30_000

    batch_size: int = usual_batch(128)
    """Source sentences in a batch."""
    lr: float = usual_rate(7e-4)
    """The peak learning rate."""
    head_lr_factor: float = 5.0
    """The learning rate of the head that outputs the state offset U, as a multiple of --lr."""
    samples: int = 1
    """Episodes played for each source sentence in a batch."""
    gamma: float = by_start(1.0)
    """The discount factor. With --shaping potential, 0.3 is much easier to learn."""
    n_step: int = 1
    """The most rewards that a target sums before it bootstraps. The sum stops early at a token that
    is not the greedy one."""
    epsilon: float = 0.2
    """The final probability of exploring at a step. An exploring step samples its token from the
    initial model, which is about uniform if that has random weights."""
    epsilon_decay: float = 0.2
    """The fraction of the budget over which the probability of exploring falls from 1 to --epsilon.
    0 uses --epsilon from the start."""
    temperature: float = 0.8
    """An exploring step samples from the initial model's softmax(logits / temperature)."""
    scale: float = 0.03
    """Converts log-probabilities to Q-values: one nat is worth this much reward."""
    anchor: bool = True
    """Add scale · (log p₀(token) − log p₀(likeliest token)) to each step's reward, where p₀ is the
    initial model. This keeps the Q-values of unlikely, untried tokens low."""
    target_rate: float = 0.3
    """The fraction by which the target network moves towards the online network after each
    optimiser step. 1 copies it."""
    replays: int = 3
    """Optimiser steps on batches from the replay buffer, after each step on a new batch. 0 turns
    replay off."""
    replay_size: int = 100
    """Capacity of the replay buffer, in batches."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive(
            "samples", "n_step", "temperature", "scale", "target_rate", "replay_size"
        )
        self.require_non_negative("head_lr_factor", "replays")
        require_shares(self, "gamma", "epsilon", "epsilon_decay", "target_rate")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"scale": (0.01, 0.1), "epsilon": (0.05, 0.5)}

    @property
    def departure(self) -> str:
        added = {"a penalty on actions that this model finds unlikely": self.anchor}
        return f"It uses double Q, explores by sampling the initial model{additions(added)}."

    def setup(self, context: Context) -> None:
        self.level = ValueHead(context.decoder)
        self.warm_start = frozen_copy(context.decoder)
        self.slow_decoder, self.slow_level = frozen_copy(context.decoder), frozen_copy(self.level)
        self.replay = Replay(self.replay_size)

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        decoder, level = super().parameter_groups(context)
        return [decoder, level | {"lr": self.head_lr_factor * self.lr}]

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        new = [self._explore(context, batch) for batch in batches]
        self._learn(context, new)
        for episodes in new:
            self.replay.add(episodes)
        for _ in range(self.replays):
            self._learn(context, [self.replay.draw(context) for _ in batches])

    def action_values(self, predictions: Predictions) -> Tensor:
        """(R, T) Q(hₜ, yₜ)."""
        return self.level(predictions) + self.scale * predictions.log_probs

    def values(self, context: Context, rollout: Rollout) -> Tensor:
        online = context.predict(rollout.batch, rollout.sequences)
        return self._value_of(online.best_actions, online, self.level)

    def _explore(self, context: Context, batch: Batch) -> Episodes:
        left = max(1 - context.progress / self.epsilon_decay, 0) if self.epsilon_decay else 0
        epsilon = self.epsilon + (1 - self.epsilon) * left
        context.log(epsilon=epsilon)
        policy = EpsilonGreedy(context.decoder, self.warm_start, epsilon, self.temperature)
        rollout = context.rollout(batch, samples=self.samples, scorer=policy)
        rewards = rollout.rewards
        if self.anchor:
            start = self.warm_start.score(batch.sources, rollout.sequences)
            rewards = rewards + self.scale * log_advantages(start, soft=False)
        return Episodes(batch, rollout.sequences, rewards)

    def _learn(self, context: Context, batches: Sequence[Episodes]) -> None:
        context.optimize(partial(self._regression, context), batches)
        move_towards(self.slow_decoder, context.decoder, self.target_rate)
        move_towards(self.slow_level, self.level, self.target_rate)

    def _regression(self, context: Context, episodes: Episodes) -> Tensor:
        batch, sequences, rewards = episodes
        online = context.predict(batch, sequences)
        # Double Q: the online network chooses, and the target network judges.
        chosen = online.best_actions
        slow = self.slow_decoder.score(batch.sources, sequences)
        best = self._value_of(chosen, slow, self.slow_level)
        was_greedy = online.spread(chosen) == sequences.tokens
        targets = n_step_targets(rewards, best, was_greedy, gamma=self.gamma, steps=self.n_step)
        action_values = self.action_values(online)
        log_fit(context, targets, action_values, sequences.mask)
        return td_loss(targets, action_values)

    def _value_of(self, chosen: Tensor, predictions: Predictions, level: ValueHead) -> Tensor:
        """(R, T) Q(hₜ, a) for the (N,) word a chosen at each state."""
        log_probs = predictions.logits.log_softmax(dim=-1).gather(1, chosen[:, None])[:, 0]
        return level(predictions) + self.scale * predictions.spread(log_probs)
