"""Group relative policy optimisation (Shao et al., 2024)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Context, Rollout
from mtgym_agents.clipped import ClippedPolicyGradient

_SMALLEST_DEVIATION = 1e-4  # far above the rounding error of summed float32 rewards


def standardise(totals: Tensor) -> Tensor:
    """(B, K) to (B, K): (R − mean) / deviation within each source, or 0 where all are equal."""
    deviation = totals.std(dim=1, keepdim=True)
    centred = totals - totals.mean(dim=1, keepdim=True)
    return centred / deviation.clamp(min=_SMALLEST_DEVIATION) * (deviation > _SMALLEST_DEVIATION)


@dataclass(kw_only=True)
class GroupRelative(ClippedPolicyGradient):
    """A clipped ratio, with advantages standardised within a source's samples.

    Dividing by the group's deviation biases the gradient: sources weigh alike, however much
    reward is at stake on each. Unlike the paper's, its loss is not divided by an episode's length,
    and its KL term is exact over the vocabulary.
    """

    default_episodes: ClassVar[int] = 120_000

    epochs: int = 1
    """Optimiser steps on each rollout. At 1, as in the paper, no ratio is ever clipped."""
    kl: float = 0.2
    """The weight of a penalty on each visited state's exact KL divergence to the warm start."""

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
