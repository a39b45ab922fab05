"""The count of what an environment has been asked for."""

from dataclasses import dataclass


@dataclass
class Meter:
    """Counts an environment's work. Give several environments one meter to count them together."""

    episodes: int = 0
    """Those that ended, and those that were given up after at least one step."""
    reward_calls: int = 0
    """One for each ending, or under shaping one for each step."""

    def add(self, episodes: int, reward_calls: int) -> None:
        self.episodes += episodes
        self.reward_calls += reward_calls
