"""The count of what an environment has been asked for."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Meter:
    """Counts episodes and reward calls. Environments that share one are counted together."""

    episodes: int = 0
    """The episodes that ended, or that were abandoned after at least one step."""
    reward_calls: int = 0
    """One for each episode that ended or, with shaping, one for each step."""

    def add(self, episodes: int, reward_calls: int) -> None:
        """Increase both counts by these amounts."""
        self.episodes += episodes
        self.reward_calls += reward_calls

    def add_translations(
        self,
        sources: Sequence[str],
        hypotheses: Sequence[str],
        references: Sequence[Sequence[str]],
        *,
        rewarded: bool = True,
    ) -> None:
        """Count an episode for each finished translation, and a reward call if it is `rewarded`."""
        self.add(len(hypotheses), len(hypotheses) * rewarded)
