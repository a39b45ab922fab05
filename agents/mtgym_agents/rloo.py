"""REINFORCE leave-one-out (Kool, van Hoof and Welling, 2019)."""

from dataclasses import dataclass, field

from mtgym_agents.reinforce import Baseline, Reinforce


@dataclass(kw_only=True)
class LeaveOneOut(Reinforce):
    """REINFORCE, with the mean reward of the source's other samples as the baseline.

    This is REINFORCE leave-one-out (Kool, van Hoof and Welling, 2019), the same as `reinforce
    --baseline leave-one-out`. It needs at least 2 samples for each source.
    """

    baseline: Baseline = field(default="leave-one-out", init=False)
    """Always leave-one-out."""
    average_decay: float = field(default=0.0, init=False)
    """Unused: this method keeps no running average."""
    gamma: float = field(default=1.0, init=False)
    """Always 1: the baseline compares undiscounted totals."""
