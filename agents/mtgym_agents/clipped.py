"""The clipped surrogate that PPO and GRPO share."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym.models import Predictions
from mtgym.training import Batch, Context, PolicyGradient, Rollout


def clipped_loss(
    ratio: Tensor, advantages: Tensor, *, clip: float, high: float | None = None
) -> Tensor:
    """−Σₜ min(ρₜ · Aₜ, clip(ρₜ, 1 ± ε) · Aₜ), averaged over R episodes (Schulman et al., 2017).

    Args:
        ratio: (R, T) ρₜ, each token's probability now over that when it was sampled.
        advantages: (R, T) 0 at padding.
        high: The upper ε, if it is not `clip`.
    """
    clipped = ratio.clamp(1 - clip, 1 + (high or clip))
    return -torch.minimum(ratio * advantages, clipped * advantages).sum(dim=1).mean()


def log_ratios(context: Context, ratios: Tensor, *, clip: float, high: float | None = None) -> None:
    outside = (ratios < 1 - clip) | (ratios > 1 + (high or clip))
    context.log(approx_kl=(ratios - 1 - ratios.log()).mean(), clip_fraction=outside.float().mean())


@dataclass
class Experience:
    """A rollout with the estimates that stay fixed while it is reused."""

    rollout: Rollout
    advantages: Tensor | None = None
    value_targets: Tensor | None = None


@dataclass(kw_only=True)
class ClippedPolicyGradient(PolicyGradient):
    """Takes several optimiser steps on each rollout."""

    epochs: int = 2
    """Optimiser steps on each batch of sampled episodes. Each step uses the whole batch."""
    clip: float = 0.2
    """PPO's ε: the ratio of a token's probability to its probability when sampled is clipped to 1 ±
    ε."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("epochs", "clip")

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        collected = list(map(Experience, self.rollouts(context, batches)))
        for _ in range(self.epochs):
            context.optimize(lambda each: self.reuse(context, each), collected)

    def loss(self, context: Context, batch: Batch) -> Tensor:
        rollouts = self.rollouts(context, [batch])
        return torch.stack([self.reuse(context, Experience(each)) for each in rollouts]).mean()

    def rollouts(self, context: Context, batches: Sequence[Batch]) -> list[Rollout]:
        """The episodes of one update."""
        return [self.collect(context, batch) for batch in batches]

    def reuse(self, context: Context, experience: Experience) -> Tensor:
        """The loss of one pass over a rollout."""
        rollout = experience.rollout
        if experience.advantages is None:
            experience.advantages = self.advantages(context, rollout)
        return self.policy_loss(
            context, rollout, self.policy(context, rollout), experience.advantages
        )

    def policy_loss(
        self, context: Context, rollout: Rollout, policy: Predictions, advantages: Tensor
    ) -> Tensor:
        assert rollout.log_probs is not None
        ratio = (policy.log_probs - rollout.log_probs).exp()
        log_ratios(context, ratio[rollout.mask], clip=self.clip)
        loss = clipped_loss(ratio, self.per_step(context, rollout, advantages), clip=self.clip)
        return loss + self.regularisers(context, rollout, policy)
