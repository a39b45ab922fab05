"""Rewards and shaping, and the expressions that name them."""

from mtgym.metrics.checked_calls import RewardError
from mtgym.rewards.base import MetricReward, Reward
from mtgym.rewards.reward_names import make_reward, to_trl
from mtgym.rewards.shaping import BonusShaping, PotentialShaping, Shaping, Step
from mtgym.rewards.shaping_names import make_shaping
from mtgym.rewards.trl import from_trl
from mtgym.rewards.user_rewards import batched

__all__ = [
    "BonusShaping",
    "MetricReward",
    "PotentialShaping",
    "Reward",
    "RewardError",
    "Shaping",
    "Step",
    "batched",
    "from_trl",
    "make_reward",
    "make_shaping",
    "to_trl",
]
