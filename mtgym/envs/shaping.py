"""Paying something on the way, and not only at the end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from mtgym.envs.rewards import References, Reward
from mtgym.errors import unknown_name
from mtgym.metrics.base import FloatArray


class Shaping(ABC):
    """A potential Φ over prefixes. Each step pays Φ(after) − Φ(before) on top of the reward."""

    @abstractmethod
    def potential(
        self, sources: Sequence[str], prefixes: Sequence[str], references: References
    ) -> FloatArray:
        """(N,) Φ of unfinished translations. It is taken as 0 at the start and after the end."""


class PotentialShaping(Shaping):
    """Φ is a reward's score of the prefix, so an episode's total stays what it was."""

    def __init__(self, reward: Reward) -> None:
        self.reward = reward

    def potential(
        self, sources: Sequence[str], prefixes: Sequence[str], references: References
    ) -> FloatArray:
        return self.reward.score(sources, prefixes, references)


ShapingLike = str | Shaping | None


def make_shaping(shaping: ShapingLike, reward: Reward) -> Shaping | None:
    if shaping is None or isinstance(shaping, Shaping):
        return shaping
    if shaping != "potential":
        raise unknown_name("shaping", shaping, ["potential"])
    return PotentialShaping(reward)
