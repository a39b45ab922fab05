"""Expert iteration (Anthony, Tian and Barber, 2017), with the reward as the expert."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym.training import Batch, Context, Groups, usual_rate
from mtgym_agents.explorer import Explorer, perfect_reward
from mtgym_agents.store_method import StoreMethod
from mtgym_agents.values import additions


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
    """Searches for new translations, stores their rewards, and imitates each source's best.

    The reward plays the expert of Anthony, Tian and Barber (2017). Over the best stored
    translations yₖ of a source, with rewards Rₖ, it minimises

        −Σₖ wₖ · log p(yₖ) + risk · Σₖ qₖ · (max R − Rₖ)
        wₖ = softmax(R / reward_temperature)ₖ · Rₖ^reward_power,   qₖ ∝ p(yₖ)^risk_alpha

    With `--log` it learns from a file of rated translations and does not search.
    """

    lr: float = usual_rate(7e-4)
    """The peak learning rate."""
    temperature: float = 0.0
    """0 finds new translations by beam search. Above 0 they are sampled from softmax(logits /
    temperature), and repeats are dropped."""
    reward_temperature: float = 0.05
    """A source's translations are imitated in proportion to exp(reward / this value). Lower values
    concentrate on the best one."""
    reward_power: float = 4.0
    """Each translation's weight is also multiplied by its reward to this power, so that a source
    whose best translation is poor counts less. 0 turns this off."""
    risk: float = 12.0
    """Weight of a minimum-risk term: the expected gap between the reward of a source's best
    translation and that of the others. 0 leaves only imitation."""
    risk_alpha: float = 0.3
    """The minimum-risk term weights translations by their probability to this power, normalised.
    Lower values weight them more evenly."""
    dropout: bool = True
    """Apply the model's dropout in the loss, as mle does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("reward_temperature", "risk_alpha")
        self.require_non_negative("reward_power", "risk")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Nothing pulls it towards the initial model, so `risk` stands in for that."""
        explores = {"temperature": (0.5, 1.0)} if self.temperature else {"samples": (2, 8)}
        return super().tuning_ranges | {"risk": (2.0, 50.0)} | explores

    @property
    def departure(self) -> str:
        added = {"a minimum-risk term": self.risk}
        return f"It imitates its best-rewarded translations, with no tree search{additions(added)}."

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
        log_probs = self.memory(context).log_probs(groups, predictions).sum(dim=2)
        weights = imitation_weights(
            rewards, keep, temperature=self.reward_temperature, power=self.reward_power
        )
        regret = expected_regret(log_probs, rewards, keep, alpha=self.risk_alpha).mean()
        context.log(best_reward=rewards[:, 0].mean(), regret=regret)
        return -(weights * log_probs).sum(dim=1).mean() + self.risk * regret
