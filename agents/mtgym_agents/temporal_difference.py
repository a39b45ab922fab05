"""Fitting Q(h, a) = V(h) + A(h, a) to rewards, as the value-based agents do."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym import require
from mtgym.training import Context, Method
from mtgym_agents.values import explained_variance, require_shares

Target = Literal["episode", "td"]


@dataclass(frozen=True, eq=False)
class Estimates:
    """A network's view of R episodes. Each tensor is (R, T), with 0 at padding."""

    values: Tensor
    """V(hₜ)."""
    advantages: Tensor
    """A(hₜ, yₜ)."""

    @property
    def action_values(self) -> Tensor:
        """Q(hₜ, yₜ)."""
        return self.values + self.advantages


def following(per_step: Tensor) -> Tensor:
    """(R, T) xₜ₊₁, with 0 after the end."""
    return functional.pad(per_step[:, 1:], (0, 1))


@torch.no_grad()
def td_targets(
    rewards: Tensor, slow: Estimates, *, trace_decay: float, gamma: float = 1.0
) -> Tensor:
    """(R, T) targetₜ = rₜ + γ · [V′(hₜ₊₁) + λ · (targetₜ₊₁ − Q′(hₜ₊₁, yₜ₊₁))], 0 after the end.

    λ = 0 is the one-step target, and λ = 1 the return less the later words' advantages. The true
    Q is a fixed point for every λ, whichever policy wrote the episode.
    """
    targets, taken = rewards + gamma * following(slow.values), slow.action_values
    for t in reversed(range(rewards.shape[1] - 1)):
        targets[:, t] += gamma * trace_decay * (targets[:, t + 1] - taken[:, t + 1])
    return targets


def td_loss(targets: Tensor, action_values: Tensor) -> Tensor:
    """½ Σₜ (targetₜ − Q(hₜ, yₜ))², averaged over R episodes."""
    return (targets - action_values).square().sum(dim=1).mean() / 2


def log_fit(context: Context, targets: Tensor, action_values: Tensor, mask: Tensor) -> None:
    context.log(
        td_error=(targets - action_values)[mask].abs().mean(),
        explained_variance=explained_variance(action_values, targets, mask),
    )


def unexplained_rewards(rewards: Tensor, advantages: Tensor, *, samples: int) -> Tensor:
    """(B, K) Σₜ (rₜ − A(hₜ, yₜ)). With the true A, each of a source's K episodes gives V(h₀)."""
    return (rewards - advantages).sum(dim=1).view(-1, samples)


def episode_loss(rewards: Tensor, online: Estimates, targets: Tensor, *, samples: int) -> Tensor:
    """Path consistency over whole episodes (Nachum et al., 2017), with V(h₀) fitted exactly.

        ½ Varₖ [Σₜ (rₜ − A(hₜ, yₜ))]   over each source's K episodes

    How hard a source is cancels, so A never has to make up for an error in V. V is fitted on the
    side, to what A leaves of `targets`, which are those of λ = 1.
    """
    disagreement = unexplained_rewards(rewards, online.advantages, samples=samples).var(dim=1)
    return disagreement.mean() / 2 + td_loss(targets, online.values + online.advantages.detach())


@torch.no_grad()
def move_towards(slow: nn.Module, current: nn.Module, rate: float) -> None:
    """θ′ ← θ′ + rate · (θ − θ′)."""
    for behind, ahead in zip(slow.parameters(), current.parameters(), strict=True):
        behind.lerp_(ahead, rate)


@dataclass(kw_only=True)
class FittedQ(Method):
    """A method that fits Q = V + A to whole episodes, or to temporal-difference targets."""

    samples: int = 4
    """The number of episodes sampled for each source."""
    target: Target = "episode"
    """How Q is trained. episode: without bootstrapping, so that the total reward minus the summed
    advantages is the same for all samples of a source. td: on temporal-difference targets from
    target networks."""
    trace_decay: float = 0.0
    """λ of the td target: 0 bootstraps after one step, and 1 uses the rewards up to the episode's
    end."""
    target_rate: float = 0.1
    """For the td target: the fraction by which the target networks move towards the online ones
    after each optimiser step. 1 copies them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples", "target_rate")
        require_shares(self, "trace_decay", "target_rate")
        if self.target == "episode":
            require(self.samples > 1, "The episode target needs at least 2 samples for a source.")
            require(not self.trace_decay, "trace_decay belongs to the td target. Add --target td.")

    def fit_loss(
        self,
        context: Context,
        rewards: Tensor,
        mask: Tensor,
        online: Estimates,
        slow: Estimates | None,
    ) -> Tensor:
        """The td target's loss if there are `slow` estimates, or else the episode target's."""
        decay, gamma = self.trace_decay if slow else 1.0, getattr(self, "gamma", 1.0)
        targets = td_targets(rewards, slow or online, trace_decay=decay, gamma=gamma)
        log_fit(context, targets, online.action_values, mask)
        if slow:
            return td_loss(targets, online.action_values)
        return episode_loss(rewards, online, targets, samples=self.samples)
