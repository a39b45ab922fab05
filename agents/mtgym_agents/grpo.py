"""Group relative policy optimisation (Shao et al., 2024)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Context, Rollout, by_start
from mtgym_agents.clipped import ClippedPolicyGradient

_SMALLEST_DEVIATION = 1e-4  # far above the rounding error of summed float32 rewards


def standardise(totals: Tensor) -> Tensor:
    """(B, K) to (B, K): (R − mean) / deviation within each source, or 0 where all are equal."""
    deviation = totals.std(dim=1, keepdim=True)
    centred = totals - totals.mean(dim=1, keepdim=True)
    return centred / deviation.clamp(min=_SMALLEST_DEVIATION) * (deviation > _SMALLEST_DEVIATION)


@dataclass(kw_only=True)
class GroupRelative(ClippedPolicyGradient):
    """GRPO: a clipped policy gradient with rewards standardised among a source's samples.

    It minimises PPO's clipped loss with no value function (Shao et al., 2024). Every token of an
    episode with total reward R has the advantage

        A = (R − mean) / standard deviation,   over the samples of the same source

    The division biases the gradient: all sources weigh the same, however much their rewards vary.
    Unlike in the paper, the loss is not divided by an episode's length, and the KL term is exact
    over the vocabulary.
    """

    default_episodes: ClassVar[int] = 120_000

    epochs: int = 1
    """Optimiser steps on each batch of sampled episodes. At 1, as in the paper, clipping has no
    effect."""
    kl: float = by_start(0.2, random=0.01)
    """Weight of a penalty on the KL divergence from the policy to the initial model, computed
    exactly at each visited state. 0 turns it off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples < 2:
            raise MtgymError("grpo needs at least 2 samples for a source.")

    @property
    def known_bias(self) -> str | None:
        return "it divides advantages by their group's deviation"

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        context.log(baseline=rollout.totals.mean())
        return standardise(rollout.totals)
