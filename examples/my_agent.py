"""A policy-gradient agent in one file.

mtgym check examples/my_agent.py:MedianBaseline
mtgym train examples/my_agent.py:MedianBaseline --out runs/median --quantile 0.6
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Context, PolicyGradient, Rollout


@dataclass(kw_only=True)
class MedianBaseline(PolicyGradient):
    """Compares each episode with a quantile of the source's other episodes."""

    quantile: float = 0.5
    """0.5 is the median."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples < 2:
            raise MtgymError("The baseline needs at least 2 samples for a source.")

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        totals = rollout.totals  # (sources, samples)
        # An episode must not enter its own baseline, or the gradient is biased.
        others = torch.stack([totals.roll(k, dims=1) for k in range(1, self.samples)])
        baseline = others.quantile(self.quantile, dim=0)
        context.log(baseline=baseline.mean())
        return totals - baseline
