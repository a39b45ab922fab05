"""Environments with a frozen model inside, so that an observation is a flat `Box`.

They are `mtgym/Simultaneous-v0` and `mtgym/Shortlist-v0`. Here are also the fixed policies to
compare agents with, and `play`, which scores a policy on a split.
"""

from mtgym.problems.environments import (
    ShortlistEnv,
    ShortlistVectorEnv,
    SimultaneousEnv,
    SimultaneousVectorEnv,
)
from mtgym.problems.outcomes import Played, play, plot_quality_latency, wait_k_curve
from mtgym.problems.policies import (
    at_random,
    confidence,
    feature,
    first_word,
    low_regret,
    read_all,
    wait_k,
)

__all__ = [
    "Played",
    "ShortlistEnv",
    "ShortlistVectorEnv",
    "SimultaneousEnv",
    "SimultaneousVectorEnv",
    "at_random",
    "confidence",
    "feature",
    "first_word",
    "low_regret",
    "play",
    "plot_quality_latency",
    "read_all",
    "wait_k",
    "wait_k_curve",
]
