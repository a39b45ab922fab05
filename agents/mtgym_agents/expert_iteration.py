"""Expert iteration (Anthony, Tian and Barber, 2017), with the reward as the expert."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym.training import Batch, Context, Groups
from mtgym_agents.explorer import Explorer, perfect_reward
from mtgym_agents.store_method import StoreMethod


def imitation_weights(rewards: Tensor, keep: Tensor, *, temperature: float, power: float) -> Tensor:
    """(B, K) softmax(R / temperature) · R^power: a source's best, and little of a poor best."""
    shares = (rewards / temperature).masked_fill(~keep, -torch.inf).softmax(dim=1)
    return shares * rewards.clamp(0, 1) ** power


def expected_regret(log_probs: Tensor, rewards: Tensor, keep: Tensor, *, alpha: float) -> Tensor:
    """(B,) Σₖ q(yₖ) · (max R − Rₖ), with q ∝ p^α over each source's translations."""
    q = (alpha * log_probs).masked_fill(~keep, -torch.inf).softmax(dim=1)
    return (q * (rewards.amax(dim=1, keepdim=True) - rewards)).sum(dim=1)


@dataclass(kw_only=True)
class ExpertIteration(StoreMethod):
    """Remembers every rewarded translation, and raises the likelihood of each source's best."""

    lr: float = 7e-4
    """The peak learning rate."""
    temperature: float = 0.0
    """It samples from softmax(logits / temperature), without replacement. 0 takes a beam."""
    reward_temperature: float = 0.05
    """A source's translations are imitated in proportion to exp(reward / this)."""
    reward_power: float = 4.0
    """Each is also weighted by its reward to this power, since a poor best teaches errors."""
    risk: float = 12.0
    """The weight of the expected regret among a source's translations. 0 is imitation alone."""
    risk_alpha: float = 0.3
    """The regret is expected under q, which is p to this power, normalised."""
    dropout: bool = True
    """Train with the model's dropout, as mle does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("reward_temperature", "risk_alpha")
        self.require_non_negative("reward_power", "risk")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"risk": (self.risk / 4, self.risk * 4)}

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.explorer = Explorer(self.samples, self.temperature, until_perfect=True)

    def explore(self, context: Context, batch: Batch) -> list[int]:
        return self.explorer.visit(context, self.store, batch)

    def recall(self, context: Context, batch: Batch) -> Groups:
        return self.memory(context).best(batch, self.group_size)

    def group_loss(self, context: Context, groups: Groups) -> Tensor:
        rewards, keep = groups.estimates / perfect_reward(self.memory(context)), groups.keep
        predictions = context.predict(groups.batch, groups.sequences, dropout=self.dropout)
        log_probs = predictions.log_probs.sum(dim=1).view_as(rewards)
        weights = imitation_weights(
            rewards, keep, temperature=self.reward_temperature, power=self.reward_power
        )
        regret = expected_regret(log_probs, rewards, keep, alpha=self.risk_alpha).mean()
        context.log(best_reward=rewards[:, 0].mean(), regret=regret)
        return -(weights * log_probs).sum(dim=1).mean() + self.risk * regret
