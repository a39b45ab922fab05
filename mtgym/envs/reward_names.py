"""From what a user writes for `reward=` to a reward object."""

from collections.abc import Callable

from mtgym.envs.rewards import FunctionReward, MetricReward, Reward, SentenceFunction
from mtgym.errors import unknown_name
from mtgym.metrics import Bleu, Chrf, Ter

RewardLike = str | Reward | SentenceFunction

_NAMED: dict[str, Callable[[], Reward]] = {
    "bleu": lambda: MetricReward(Bleu()),
    "chrf": lambda: MetricReward(Chrf()),
    "ter": lambda: MetricReward(Ter()),
}


def make_reward(reward: RewardLike) -> Reward:
    if isinstance(reward, Reward):
        return reward
    if callable(reward):
        return FunctionReward(reward)
    if reward not in _NAMED:
        raise unknown_name("reward", reward, _NAMED)
    return _NAMED[reward]()
