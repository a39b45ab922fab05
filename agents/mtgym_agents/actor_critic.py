"""An actor that follows a critic of every word, with a leave-one-out correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from torch import Tensor

from mtgym import require
from mtgym.models import Predictions, Sequences
from mtgym.training import (
    Batch,
    Context,
    PolicyGradient,
    Rollout,
    by_start,
    frozen_copy,
    policy_gradient_loss,
    usual_rate,
)
from mtgym_agents.critic import Critic, Critique
from mtgym_agents.reinforce import leave_one_out_mean
from mtgym_agents.temporal_difference import Estimates, FittedQ, move_towards, unexplained_rewards
from mtgym_agents.values import additions, require_shares

_CriticInput = tuple[Sequences, Predictions, Sequences | None]


def all_actions_loss(policy: Predictions, action_values: Tensor) -> Tensor:
    """−Σₜ Σₐ p(a | hₜ) · Q(hₜ, a), averaged over R episodes.

    Args:
        action_values: (N, V) Q, up to a constant for each state. No gradient flows into it.
    """
    return -policy.expectation(action_values.detach()).sum(dim=1).mean()


def spread_penalty(policy: Predictions, action_values: Tensor) -> Tensor:
    """Σₜ Σₐ (Q(hₜ, a) − mean_b Q(hₜ, b))² over the actions that are not masked, averaged over R."""
    allowed = action_values[:, policy.logits[0].isfinite()]
    deviations = allowed - allowed.mean(dim=-1, keepdim=True)
    return policy.spread(deviations.square().sum(dim=-1)).sum(dim=1).mean()


@dataclass(kw_only=True)
class ActorCritic(FittedQ, PolicyGradient):
    """Actor-critic with a Q-value for every token, plus a REINFORCE term that removes its bias.

    The actor maximises the critic's expected value at each visited state hₜ:

        Σₜ Σₐ p(a | hₜ) · Q(hₜ, a)

    A leave-one-out policy gradient on the reward that the critic does not explain is added to this,
    and gives most of the gain. By default the critic learns from whole episodes, without
    bootstrapping. For the method of Bahdanau et al. (2017), use `td-actor-critic`.
    """

    family: ClassVar[str] = "value-based"
    default_episodes: ClassVar[int] = 100_000

    lr: float = usual_rate(7e-4)
    """The actor's peak learning rate."""
    temperature: float = 0.7
    kl: float = by_start(0.02, random=0.002)
    correction: bool = True
    """Add a leave-one-out policy gradient on the reward that the critic does not explain, which
    removes the critic's bias. It needs at least 2 samples."""
    critic_reads_reference: bool = False
    """Give the critic a reference translation of each source as input. The method then counts as
    reading references."""
    critic_lr_factor: float = 0.7
    """The critic's learning rate, as a multiple of --lr."""
    critic_warmup: float = 0.02
    """The fraction of the budget, at the start, in which only the critic is trained."""
    scale: float = 0.03
    """Converts the critic's logits to Q-values: a change of 1 in a logit is worth this much
    reward."""
    spread: float = 0.0
    """Weight of a penalty on Q's squared deviations from its mean over the vocabulary, which
    restrains the values of rarely sampled tokens. 0 turns it off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("scale")
        self.require_non_negative("critic_lr_factor", "spread")
        require_shares(self, "critic_warmup")
        if self.correction:
            require(self.samples > 1, "The correction needs at least 2 samples for a source.")

    @property
    def reads_references(self) -> bool:
        return self.critic_reads_reference or super().reads_references

    @property
    def known_bias(self) -> str | None:
        return None if self.correction else "the actor follows the critic, right or wrong"

    @property
    def departure(self) -> str:
        critic = "bootstraps" if self.target == "td" else "does not bootstrap"
        reads = "a" if self.critic_reads_reference else "no"
        added = {"a leave-one-out policy gradient": self.correction, "a KL penalty": self.kl}
        return f"It uses a critic that {critic} and reads {reads} reference{additions(added)}."

    def setup(self, context: Context) -> None:
        decoder = context.decoder
        self.warm_start = frozen_copy(decoder)
        self.critic = Critic(decoder, scale=self.scale, reads_reference=self.critic_reads_reference)
        if self.target == "td":
            self.slow_actor, self.slow_critic = frozen_copy(decoder), frozen_copy(self.critic)

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        # Each part is clipped on its own: V's gradient is far larger than the body's.
        lr = self.critic_lr_factor * self.lr
        critic = [{"params": list(part.parameters()), "lr": lr} for part in self.critic.children()]
        return [{"params": list(context.decoder.parameters())}, *critic]

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        alone = context.progress < self.critic_warmup
        context.optimize(partial(self.loss, context, critic_alone=alone), batches)
        if self.target == "td":
            move_towards(self.slow_actor, context.decoder, self.target_rate)
            move_towards(self.slow_critic, self.critic, self.target_rate)

    def loss(self, context: Context, batch: Batch, *, critic_alone: bool = False) -> Tensor:
        rollout = self.collect(context, batch)
        policy = self.policy(context, rollout)
        seen = self._critic_input(context, rollout)
        critique: Critique = self.critic(*seen)
        online = critique.under(policy)
        context.log(baseline=critique.values[:, 0].mean())

        slow = self._slow_estimates(rollout, seen) if self.target == "td" else None
        loss = self.fit_loss(context, rollout.rewards, rollout.mask, online, slow)
        if self.spread:
            loss = loss + self.spread * spread_penalty(policy, critique.scores)
        if critic_alone:
            return loss
        loss = loss + all_actions_loss(policy, critique.scores)
        if self.correction:
            left = unexplained_rewards(rollout.rewards, online.advantages, samples=self.samples)
            surprises = (left - leave_one_out_mean(left)).view(-1, 1)
            loss = loss + policy_gradient_loss(policy.log_probs, surprises)
        return loss + self.regularisers(context, rollout, policy)

    def values(self, context: Context, rollout: Rollout) -> Tensor:
        return self.critic(*self._critic_input(context, rollout)).values

    def _critic_input(self, context: Context, rollout: Rollout) -> _CriticInput:
        batch = rollout.batch
        references = context.references(batch) if self.critic_reads_reference else None
        return batch.sources, self.warm_start.score(batch.sources, rollout.sequences), references

    def _slow_estimates(self, rollout: Rollout, seen: _CriticInput) -> Estimates:
        slow_policy = self.slow_actor.score(rollout.batch.sources, rollout.sequences)
        return self.slow_critic(*seen).under(slow_policy.at_temperature(self.temperature))
