"""Self-critical sequence training (Rennie et al., 2017)."""

from dataclasses import dataclass, field

from mtgym_agents.reinforce import Baseline, Reinforce


@dataclass(kw_only=True)
class SelfCritical(Reinforce):
    """REINFORCE against the reward of the model's own greedy decode."""

    baseline: Baseline = field(default="greedy", init=False)
    average_decay: float = field(default=0.0, init=False)
    gamma: float = field(default=1.0, init=False)
