"""Soft Q-learning by path consistency (Nachum et al., 2017), with logits as the advantage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from mtgym.models import Predictions
from mtgym.training import Batch, Context, Rollout, by_start, frozen_copy, usual_rate
from mtgym_agents.replay import Episodes, Replay, logged_episodes
from mtgym_agents.temporal_difference import Estimates, FittedQ, move_towards
from mtgym_agents.values import ValueHead, additions


def log_advantages(predictions: Predictions, *, soft: bool) -> Tensor:
    """(R, T) log p(yₜ | hₜ), less the likeliest word's unless `soft`.

    Either way V(hₜ) is the maximum of Q = V + scale · this: the soft maximum or the hard one.
    """
    if soft:
        return predictions.log_probs
    logits, best = predictions.logits, predictions.best_actions
    return predictions.taken(logits) - predictions.spread(logits.gather(1, best[:, None])[:, 0])


def double_q_regret(online: Predictions, slow: Predictions, *, soft: bool) -> Tensor:
    """(R, T) how far below its own maximum, over `scale`, Q′ puts the online network's choice.

    The online network chooses and the slow one judges (van Hasselt, Guez and Silver, 2016).
    """
    if soft:
        return online.kl_divergence(slow)
    judged = slow.logits.gather(1, online.best_actions[:, None])[:, 0]
    return slow.spread(slow.logits.amax(dim=-1) - judged)


@dataclass(kw_only=True)
class QLearning(FittedQ):
    """Soft Q-learning by path consistency over whole episodes, with a replay buffer.

    The translation model's log-probabilities serve as advantages (Nachum et al., 2017):

        Q(h, a) = V(h) + scale · log p(a | h)

    By default it does not bootstrap. It minimises the variance, among the episodes of one source,
    of the total reward minus the summed advantages, which makes it an off-policy relative of
    `rloo`. For Q-learning that bootstraps from the best next action, use `dqn`.
    """

    family: ClassVar[str] = "value-based"
    default_episodes: ClassVar[int] = 120_000
    learns_offline: ClassVar[bool] = True

    lr: float = usual_rate(7e-4)
    temperature: float = 0.7
    """Episodes are sampled from softmax(logits / temperature). This affects only exploration, not
    the definition of Q."""
    scale: float = by_start(0.03, random=0.002)
    """Converts log-probabilities to Q-values: one nat is worth this much reward. In soft Q-learning
    this is the entropy weight, so from random weights the default is 0.002."""
    soft: bool = True
    """Define a state's value as the soft maximum scale · log Σₐ exp(Q / scale). Otherwise it is the
    hard maximum of Q."""
    kl: float | None = None
    """Add this value times the token's log-probability under the initial model to each step's
    reward, to keep the policy near that model. With --no-soft, the log-probability is relative to
    the likeliest token's. By default equal to --scale; 0 turns it off."""
    replays: int = 1
    """Optimiser steps on batches from the replay buffer, after each step on a new batch. 0 turns
    replay off. It is not used with --log."""
    replay_size: int = 100
    """Capacity of the replay buffer, in batches."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature", "scale", "replay_size")
        self.require_non_negative("replays", *(() if self.kl is None else ("kl",)))

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"scale": self.pull_range(), "temperature": (0.5, 1.0)}

    @property
    def departure(self) -> str:
        fit = "by bootstrapping" if self.target == "td" else "to whole episodes, not bootstrapping"
        added = {"a pull towards the initial model": self.kl != 0}
        return f"It fits {'soft ' * self.soft}Q-values {fit}{additions(added)}."

    def setup(self, context: Context) -> None:
        self.value = ValueHead(context.decoder)
        if self.kl != 0:
            self.warm_start = frozen_copy(context.decoder)
        if self.target == "td":
            self.slow_decoder = frozen_copy(context.decoder)
            self.slow_value = frozen_copy(self.value)
        if context.feedback and self.target == "episode":
            context.feedback.require_pairs("The episode target", "Use --target td.")
        if self.replays and not context.feedback:
            self.replay = Replay(self.replay_size)

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        new = [self._explore(context, batch) for batch in batches]
        self._learn(context, new)
        if self.replays and not context.feedback:
            for episodes in new:
                self.replay.add(episodes)
            for _ in range(self.replays):
                self._learn(context, [self.replay.draw(context) for _ in batches])

    def values(self, context: Context, rollout: Rollout) -> Tensor:
        return self.value(context.predict(rollout.batch, rollout.sequences))

    def _explore(self, context: Context, batch: Batch) -> Episodes:
        if context.feedback:
            _, sequences, rewards = logged_episodes(context, batch, self.samples)
        else:
            rollout = context.rollout(batch, samples=self.samples, temperature=self.temperature)
            sequences, rewards = rollout.sequences, rollout.rewards
        if kl := self.scale if self.kl is None else self.kl:
            start = self.warm_start.score(batch.sources, sequences)
            rewards = rewards + kl * log_advantages(start, soft=self.soft)
        return Episodes(batch, sequences, rewards)

    def _learn(self, context: Context, batches: Sequence[Episodes]) -> None:
        context.optimize(partial(self._regression, context), batches)
        if self.target == "td":
            move_towards(self.slow_decoder, context.decoder, self.target_rate)
            move_towards(self.slow_value, self.value, self.target_rate)

    def _regression(self, context: Context, episodes: Episodes) -> Tensor:
        batch, sequences, rewards = episodes
        predictions = context.predict(batch, sequences)
        online = Estimates(self.value(predictions), self._advantages(predictions))
        slow = self._slow_estimates(batch, predictions) if self.target == "td" else None
        return self.fit_loss(context, rewards, sequences.mask, online, slow)

    def _advantages(self, predictions: Predictions) -> Tensor:
        return self.scale * log_advantages(predictions, soft=self.soft)

    @torch.no_grad()
    def _slow_estimates(self, batch: Batch, online: Predictions) -> Estimates:
        """Q′, split so that V′ is its value for the online network's choice."""
        slow = self.slow_decoder.score(batch.sources, online.targets)
        regret = self.scale * double_q_regret(online, slow, soft=self.soft)
        return Estimates(self.slow_value(slow) - regret, self._advantages(slow) + regret)
