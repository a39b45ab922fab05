"""The single and vector environments, with their rewards and shaping."""

from mtgym.envs.episodes import EpisodeState
from mtgym.envs.reward_names import make_reward
from mtgym.envs.rewards import MetricReward, Reward, RewardError
from mtgym.envs.shaping import PotentialShaping, Shaping, make_shaping
from mtgym.envs.single import TranslationEnv
from mtgym.envs.vector import IDLE, TranslationVectorEnv

__all__ = [
    "IDLE",
    "EpisodeState",
    "MetricReward",
    "PotentialShaping",
    "Reward",
    "RewardError",
    "Shaping",
    "TranslationEnv",
    "TranslationVectorEnv",
    "make_reward",
    "make_shaping",
]
