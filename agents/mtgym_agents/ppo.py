"""Proximal policy optimisation (Schulman et al., 2017)."""

from dataclasses import dataclass

from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Context, Rollout
from mtgym_agents.clipped import ClippedPolicyGradient, Experience
from mtgym_agents.reinforce import leave_one_out_mean
from mtgym_agents.temporal_difference import following
from mtgym_agents.values import (
    ValueHead,
    additions,
    discounted_sums,
    explained_variance,
    require_shares,
)


def td_errors(rewards: Tensor, values: Tensor, gamma: float = 1.0) -> Tensor:
    """(R, T) δₜ = rₜ + γ · V(hₜ₊₁) − V(hₜ). Both inputs are 0 past an episode's end."""
    return rewards + gamma * following(values) - values


@dataclass(kw_only=True)
class ProximalPolicy(ClippedPolicyGradient):
    """PPO: a clipped policy gradient with a value head and generalised advantage estimation.

    With ρₜ a token's probability over its probability when sampled, and Aₜ its advantage, it
    minimises (Schulman et al., 2017)

        −Σₜ min(ρₜ · Aₜ, clip(ρₜ, 1 − ε, 1 + ε) · Aₜ)

    Unlike in the paper, values are centred by a leave-one-out baseline (see `centre`), the value
    loss does not train the translation model, an epoch is one step on the whole batch, and a KL
    penalty keeps the policy near the initial model.
    """

    gae_lambda: float = 0.95
    """λ of generalised advantage estimation. 1 uses whole returns; lower values rely more on the
    value head, for less variance and more bias."""
    centre: bool = True
    """Shift an episode's values so that the first equals the mean return of the source's other
    samples. This removes the variance due to sentence difficulty, which the value head predicts
    badly. It needs at least 2 samples."""
    gamma: float = 1.0
    """The discount factor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(self, "gae_lambda", "gamma")
        if self.centre and self.samples < 2:
            raise MtgymError("Centring needs at least 2 samples for a source. Add --no-centre.")

    @property
    def known_bias(self) -> str | None:
        if self.gamma < 1:
            return "gamma is below 1"
        return "gae_lambda is below 1" if self.gae_lambda < 1 else None

    @property
    def departure(self) -> str:
        added = {"a leave-one-out baseline": self.centre, "a KL penalty": self.kl}
        return f"It takes each epoch in one step{additions(added)}."

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.value = ValueHead(context.decoder)

    def reuse(self, context: Context, experience: Experience) -> Tensor:
        rollout, mask = experience.rollout, experience.rollout.mask
        policy = self.policy(context, rollout)
        values = uncentred = self.value(policy)
        returns = discounted_sums(rollout.rewards, self.gamma)
        if self.centre:
            others = leave_one_out_mean(returns[:, 0].view(-1, self.samples)).view(-1, 1)
            values = (uncentred - uncentred[:, :1] + others) * mask
        if experience.advantages is None:  # the first pass, before any optimiser step
            errors = td_errors(rollout.rewards, values.detach(), self.gamma)
            # GAE (Schulman et al., 2016): Aₜ = Σₗ (γλ)ˡ · δₜ₊ₗ, which at λ = 1 is Gₜ − V(hₜ).
            experience.advantages = discounted_sums(errors, self.gamma * self.gae_lambda)
            experience.value_targets = experience.advantages + values.detach()
            context.log(
                baseline=values[:, 0].mean(),
                td_error=errors[mask].abs().mean(),
                explained_variance=explained_variance(values, returns, mask),
            )
        regression = (values - experience.value_targets)[mask].square().mean()
        if self.centre:  # the shift cancels the head's level, so that is fitted on its own
            regression = regression + (uncentred[:, 0] - returns[:, 0]).square().mean()
        return self.policy_loss(context, rollout, policy, experience.advantages) + regression

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        return self.value(self.policy(context, rollout))
