"""The single and vector Gymnasium environments, their wrappers, and policy evaluation.

In shapes, B is the number of rows (parallel episodes), S the padded source length, T the padded
target length and V the number of actions. The main names of `mtgym.rewards` can be imported from
here too.
"""

from mtgym.envs.meter import Meter
from mtgym.envs.policy_evaluation import evaluate_policy
from mtgym.envs.shells import IDLE
from mtgym.envs.translation import TranslationEnv, TranslationVectorEnv
from mtgym.envs.translation_rules import EpisodeState
from mtgym.envs.window import VectorWindowObservation, WindowObservation
from mtgym.rewards import (
    BonusShaping,
    MetricReward,
    PotentialShaping,
    Reward,
    RewardError,
    Shaping,
    Step,
    batched,
    make_reward,
    make_shaping,
)

__all__ = [
    "IDLE",
    "BonusShaping",
    "EpisodeState",
    "Meter",
    "MetricReward",
    "PotentialShaping",
    "Reward",
    "RewardError",
    "Shaping",
    "Step",
    "TranslationEnv",
    "TranslationVectorEnv",
    "VectorWindowObservation",
    "WindowObservation",
    "batched",
    "evaluate_policy",
    "make_reward",
    "make_shaping",
]
