"""The single and vector environments, with their rewards and shaping."""

from mtgym.envs.checks import RewardError
from mtgym.envs.episodes import EpisodeState
from mtgym.envs.policy_evaluation import evaluate_policy
from mtgym.envs.reward_names import make_reward
from mtgym.envs.rewards import MetricReward, Reward
from mtgym.envs.shaping import BonusShaping, PotentialShaping, Shaping, Step
from mtgym.envs.shaping_names import make_shaping
from mtgym.envs.single import TranslationEnv
from mtgym.envs.user_rewards import batched
from mtgym.envs.vector import IDLE, TranslationVectorEnv

__all__ = [
    "IDLE",
    "BonusShaping",
    "EpisodeState",
    "MetricReward",
    "PotentialShaping",
    "Reward",
    "RewardError",
    "Shaping",
    "Step",
    "TranslationEnv",
    "TranslationVectorEnv",
    "batched",
    "evaluate_policy",
    "make_reward",
    "make_shaping",
]
