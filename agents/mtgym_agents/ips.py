"""Inverse propensity scoring (Swaminathan and Joachims, 2015)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym.training import Context, Groups, usual_batch
from mtgym_agents.store_method import StoreMethod

_LARGEST_LOG_RATIO = 30.0  # keeps an unclipped ratio finite


def logged_advantages(rewards: Tensor, counts: Tensor, fallback: float) -> Tensor:
    """(B, K) R − b, where b is the mean reward of the source's other episodes.

    A mean that included the episode itself would bias the gradient. A source with one episode
    has no others, and takes `fallback`.
    """
    episodes = counts.sum(dim=1, keepdim=True)
    others = ((counts * rewards).sum(dim=1, keepdim=True) - rewards) / (episodes - 1).clamp(min=1)
    return rewards - torch.where(episodes > 1, others, fallback)


def ips_objective(ratios: Tensor, advantages: Tensor, counts: Tensor, *, normalise: bool) -> Tensor:
    """The mean over episodes of ratio · advantage, or Σ ratio · advantage / Σ ratio.

    Args:
        ratios: (B, K) p(y) / p_log(y) of each source's distinct translations.
        counts: (B, K) how many episodes each stands for.
    """
    weights = counts * ratios
    return (weights * advantages).sum() / (weights if normalise else counts).sum()


@dataclass(kw_only=True)
class InversePropensity(StoreMethod):
    """Inverse propensity scoring: maximises the importance-weighted reward of past episodes.

    It maximises the mean over logged translations y of (Swaminathan and Joachims, 2015)

        min(clip, p(y) / p_log(y)) · (R − b)

    `p_log` is the probability of y when it was sampled, R is its reward, and b is the mean reward
    of the source's other episodes. The episodes come from `--log`, or else from the method's own
    earlier samples.
    """

    batch_size: int = usual_batch(128)
    temperature: float = 0.8
    """Temperature of the policy, softmax(logits / temperature), in both sampling and the loss."""
    group_size: int = 8
    """The most stored episodes of one source that an optimiser step trains on."""
    clip: float = 5.0
    """Upper limit on the importance ratio. 0 turns clipping off, for no bias and more variance."""
    self_normalise: bool = False
    """Divide the objective by the sum of the batch's importance ratios, instead of by its number of
    episodes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature")
        self.require_non_negative("clip")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """`clip` bounds the gain from leaving the sampling policy, so it acts as the pull."""
        return super().tuning_ranges | {"clip": (1.5, 10.0), "temperature": (0.5, 1.0)}

    @property
    def departure(self) -> str:
        return "It subtracts a leave-one-out baseline, and has no penalty on the variance."

    def setup(self, context: Context) -> None:
        super().setup(context)
        if context.feedback:
            context.feedback.require_log_probs("ips")

    def group_loss(self, context: Context, groups: Groups) -> Tensor:
        policy = context.predict(groups.batch, groups.sequences).at_temperature(self.temperature)
        log_ratios = self.memory(context).log_probs(groups, policy).sum(dim=2) - groups.log_probs
        log_ratios = log_ratios.clamp(max=math.log(self.clip) if self.clip else _LARGEST_LOG_RATIO)
        counts = groups.counts
        context.log(mean_ratio=(counts * log_ratios.exp()).sum() / counts.sum())
        if self.self_normalise:  # the scale cancels, and the sum must not underflow
            log_ratios = log_ratios - log_ratios.max().detach()
        advantages = logged_advantages(groups.rewards, counts, self.memory(context).mean_reward)
        return -ips_objective(log_ratios.exp(), advantages, counts, normalise=self.self_normalise)
