"""REINFORCE leave-one-out (Kool, van Hoof and Welling, 2019)."""

from dataclasses import dataclass, field

from mtgym_agents.reinforce import Baseline, Reinforce


@dataclass(kw_only=True)
class LeaveOneOut(Reinforce):
    """REINFORCE against the mean reward of the source's other samples."""

    baseline: Baseline = field(default="leave-one-out", init=False)
    average_decay: float = field(default=0.0, init=False)
    gamma: float = field(default=1.0, init=False)
