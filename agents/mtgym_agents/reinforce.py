"""REINFORCE (Williams, 1992) with a choice of baseline."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from mtgym import MtgymError
from mtgym.training import Batch, Context, PolicyGradient, Rollout
from mtgym_agents.values import ValueHead, discounted_sums, explained_variance, require_shares

Baseline = Literal["none", "average", "leave-one-out", "greedy", "learned"]


def leave_one_out_mean(totals: Tensor) -> Tensor:
    """(B, K) to (B, K): the mean over the source's other K − 1 episodes."""
    return (totals.sum(dim=1, keepdim=True) - totals) / (totals.shape[1] - 1)


@dataclass(kw_only=True)
class Reinforce(PolicyGradient):
    """REINFORCE, with a running average of past rewards as the baseline.

    With Gₜ the return from step t, hₜ the source and the tokens so far, and a baseline bₜ that does
    not depend on the token yₜ, it minimises (Williams, 1992)

        −Σₜ (Gₜ − bₜ) · log p(yₜ | hₜ)

    The baselines `average`, `leave-one-out` and `greedy` use the episode's total reward in place of
    Gₜ, because subtracting them from a shaped return would raise the variance.
    """

    baseline: Baseline = "average"
    """What is subtracted from the return. none: nothing. average: a running mean of earlier
    batches' rewards. leave-one-out: the mean reward of the source's other samples. greedy: the
    reward of the greedy translation, which costs one more episode. learned: a value head's
    prediction of the return."""
    average_decay: float = 0.9
    """For the average baseline: the weight of its old value when a new batch's mean is mixed in. 0
    uses only the previous batch."""
    gamma: float = 1.0
    """The discount factor. A value below 1 needs --baseline none or --baseline learned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.baseline == "leave-one-out" and self.samples < 2:
            raise MtgymError("The leave-one-out baseline needs at least 2 samples for a source.")
        require_shares(self, "average_decay", "gamma")
        if self.gamma < 1 and self.baseline not in ("none", "learned"):
            raise MtgymError(
                f"The {self.baseline} baseline compares undiscounted totals. "
                "For a gamma below 1, add --baseline learned."
            )

    @property
    def known_bias(self) -> str | None:
        return "gamma is below 1" if self.gamma < 1 else None

    @property
    def departure(self) -> str:
        return "It adds a KL penalty towards the initial model." if self.kl else ""

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.average: float | None = None
        if self.baseline == "learned":
            self.value: nn.Module = ValueHead(context.decoder)

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        totals, batch = rollout.totals, rollout.batch
        if self.baseline == "average":
            baseline = totals.new_tensor(self._advance_average(totals.mean().item()))
        elif self.baseline == "leave-one-out":
            baseline = leave_one_out_mean(totals)
        elif self.baseline == "greedy":
            baseline = context.rollout(batch, temperature=0, log=False).totals
        else:
            return discounted_sums(rollout.rewards, self.gamma)
        context.log(baseline=baseline.mean())
        return totals - baseline

    def loss(self, context: Context, batch: Batch) -> Tensor:
        if self.baseline != "learned":
            return super().loss(context, batch)
        rollout = self.collect(context, batch)
        policy = self.policy(context, rollout)
        returns, values = discounted_sums(rollout.rewards, self.gamma), self.value(policy)
        context.log(
            baseline=values[:, 0].mean(),
            explained_variance=explained_variance(values, returns, rollout.mask),
        )
        regression = (returns - values)[rollout.mask].square().mean()
        return self.policy_loss(context, rollout, policy, returns - values) + regression

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        return self.value(self.policy(context, rollout)) if self.baseline == "learned" else None

    def _advance_average(self, batch_mean: float) -> float:
        """Add this batch to the mean, and return the mean before it, which has no bias."""
        earlier = self.average
        if earlier is None:
            self.average = batch_mean
            return 0.0
        self.average = self.average_decay * earlier + (1 - self.average_decay) * batch_mean
        return earlier
