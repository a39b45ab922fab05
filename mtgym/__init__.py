"""Machine translation as a Gymnasium environment.

Importing `mtgym` registers four ids for `gymnasium.make` and `gymnasium.make_vec`:

- `mtgym/Translation-v0` is `mtgym.envs.TranslationEnv`, in which each action writes one token.
- `mtgym/Grammar-v0` is the same on a small generated task, inside `mtgym.envs.WindowObservation`.
- `mtgym/Simultaneous-v0` is `mtgym.problems.SimultaneousEnv`, in which an action reads or writes.
- `mtgym/Shortlist-v0` is `mtgym.problems.ShortlistEnv`, in which it picks one of a few tokens.
"""

import gymnasium

from mtgym.errors import MtgymError, MtgymWarning, require, unknown_name, warn
from mtgym.jit import compiled

__all__ = ["MtgymError", "MtgymWarning", "compiled", "require", "unknown_name", "warn"]

# No max_episode_steps: TimeLimit would end an episode without paying its reward.
gymnasium.register(
    id="mtgym/Translation-v0",
    entry_point="mtgym.envs:TranslationEnv",
    vector_entry_point="mtgym.envs:TranslationVectorEnv",
)
gymnasium.register(
    id="mtgym/Grammar-v0",
    entry_point="mtgym.envs.window:make_grammar",
    vector_entry_point="mtgym.envs.window:make_vector_grammar",
)
gymnasium.register(
    id="mtgym/Simultaneous-v0",
    entry_point="mtgym.problems:SimultaneousEnv",
    vector_entry_point="mtgym.problems:SimultaneousVectorEnv",
)
gymnasium.register(
    id="mtgym/Shortlist-v0",
    entry_point="mtgym.problems:ShortlistEnv",
    vector_entry_point="mtgym.problems:ShortlistVectorEnv",
)
