"""Environments with a frozen model inside, so that an observation is a flat `Box`.

They are `mtgym/Simultaneous-v0` and `mtgym/Shortlist-v0`. Here are also the fixed policies to
compare agents with, which `mtgym.envs.evaluate_policy` scores like any other.
"""

from mtgym.problems.environments import (
    ShortlistEnv,
    ShortlistVectorEnv,
    SimultaneousEnv,
    SimultaneousVectorEnv,
)
from mtgym.problems.outcomes import gain_over_wait_k, write_simuleval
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
    "ShortlistEnv",
    "ShortlistVectorEnv",
    "SimultaneousEnv",
    "SimultaneousVectorEnv",
    "at_random",
    "confidence",
    "feature",
    "first_word",
    "gain_over_wait_k",
    "low_regret",
    "read_all",
    "wait_k",
    "write_simuleval",
]
