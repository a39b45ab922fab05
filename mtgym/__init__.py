"""Machine translation as a Gymnasium environment. Importing this registers its id."""

import gymnasium

from mtgym.errors import MtgymError, MtgymWarning

__all__ = ["MtgymError", "MtgymWarning"]

# No max_episode_steps: TimeLimit would end an episode without paying its reward.
gymnasium.register(
    id="mtgym/Translation-v0",
    entry_point="mtgym.envs:TranslationEnv",
    vector_entry_point="mtgym.envs:TranslationVectorEnv",
)
