"""Proximal policy optimisation (Schulman et al., 2017)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mtgym import MtgymError
from mtgym.training import Context, Rollout
from mtgym_agents.clipped import ClippedPolicyGradient, Experience
from mtgym_agents.reinforce import leave_one_out_mean
from mtgym_agents.values import ValueHead, explained_variance


def td_errors(rewards: Tensor, values: Tensor) -> Tensor:
    """(R, T) δₜ = rₜ + V(hₜ₊₁) − V(hₜ), undiscounted. Both inputs are 0 past an episode's end."""
    return rewards + functional.pad(values[:, 1:], (0, 1)) - values


def generalised_advantages(errors: Tensor, decay: float) -> Tensor:
    """Aₜ = Σₗ λˡ · δₜ₊ₗ (Schulman et al., 2016). λ = 0 gives δₜ, and λ = 1 gives Gₜ − V(hₜ)."""
    steps = torch.arange(errors.shape[1], device=errors.device)
    return errors @ (decay ** (steps[:, None] - steps).clamp(min=0)).tril().to(errors.dtype)


@dataclass(kw_only=True)
class ProximalPolicy(ClippedPolicyGradient):
    """A clipped ratio, with advantages from a value head by GAE."""

    gae_lambda: float = 0.95
    """Below 1, the value head's errors bias the gradient, and its variance falls."""
    centre: bool = True
    """Shift an episode's values so that the first is the mean total of the source's other samples.
    A sentence's difficulty is most of the reward's variance, and a value head predicts it badly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.gae_lambda <= 1:
            raise MtgymError(f"gae_lambda must be in [0, 1], got {self.gae_lambda}.")
        if self.centre and self.samples < 2:
            raise MtgymError("Centring needs at least 2 samples for a source. Add --no-centre.")

    @property
    def known_bias(self) -> str | None:
        return "gae_lambda is below 1" if self.gae_lambda < 1 else None

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.value = ValueHead(context.decoder)

    def reuse(self, context: Context, experience: Experience) -> Tensor:
        rollout, mask = experience.rollout, experience.rollout.mask
        policy = self.policy(context, rollout)
        values = uncentred = self.value(policy)
        if self.centre:
            others = leave_one_out_mean(rollout.totals).view(-1, 1)
            values = (uncentred - uncentred[:, :1] + others) * mask
        if experience.advantages is None:  # the first pass, before any optimiser step
            errors = td_errors(rollout.rewards, values.detach())
            experience.advantages = generalised_advantages(errors, self.gae_lambda)
            experience.value_targets = experience.advantages + values.detach()
            context.log(
                baseline=values[:, 0].mean(),
                td_error=errors[mask].abs().mean(),
                explained_variance=explained_variance(values, rollout.returns, mask),
            )
        regression = (values - experience.value_targets)[mask].square().mean()
        if self.centre:  # the shift cancels the head's level, so that is fitted on its own
            regression = regression + (uncentred[:, 0] - rollout.returns[:, 0]).square().mean()
        return self.policy_loss(context, rollout, policy, experience.advantages) + regression

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        return self.value(self.policy(context, rollout))
