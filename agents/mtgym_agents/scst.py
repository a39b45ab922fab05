"""Self-critical sequence training (Rennie et al., 2017)."""

from dataclasses import dataclass, field

from mtgym_agents.reinforce import Baseline, Reinforce


@dataclass(kw_only=True)
class SelfCritical(Reinforce):
    """REINFORCE, with the reward of the model's greedy translation as the baseline.

    This is self-critical sequence training (Rennie et al., 2017), the same as `reinforce --baseline
    greedy`. Each greedy translation counts as an episode of the budget.
    """

    baseline: Baseline = field(default="greedy", init=False)
    """Always greedy."""
    average_decay: float = field(default=0.0, init=False)
    """Unused: this method keeps no running average."""
    gamma: float = field(default=1.0, init=False)
    """Always 1: the baseline compares undiscounted totals."""
