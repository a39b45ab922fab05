"""Rewards, which score a whole translation, and shaping, which adds a payment at each step.

`make_reward` and `make_shaping` create them from the text or function that an environment takes as
`reward=` and `shaping=`.
"""

from mtgym.metrics.checked_calls import RewardError
from mtgym.rewards.base import MetricReward, Reward
from mtgym.rewards.reward_names import make_reward, to_trl
from mtgym.rewards.shaping import BonusShaping, PotentialShaping, Shaping, Step
from mtgym.rewards.shaping_names import make_shaping
from mtgym.rewards.trl import from_trl
from mtgym.rewards.user_rewards import batched
from mtgym.scoring import segmentation_for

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
    "segmentation_for",
    "to_trl",
]
