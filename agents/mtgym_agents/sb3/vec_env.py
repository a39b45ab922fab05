"""The native vector environment behind Stable-Baselines3's `VecEnv` interface."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from mtgym import MtgymError
from mtgym.envs import TranslationVectorEnv

Observation = dict[str, NDArray[Any]]


class TranslationVecEnv(VecEnv):
    """The translation environment as a Stable-Baselines3 `VecEnv`, in a single process.

    A finished episode is reset in the same step. Reaching the length limit counts as termination,
    not truncation, because the translation is rewarded there too.

    Args:
        num_envs: How many sentences are translated in parallel. Or any of mtgym's vector
            environments, such as `mtgym/Shortlist-v0`, made with `autoreset_mode="SameStep"`.
        **arguments: The arguments of `mtgym/Translation-v0`, such as `task` and `reward`.
    """

    def __init__(self, num_envs: int | VectorEnv = 1, **arguments: Any) -> None:
        envs, mode = num_envs, AutoresetMode.SAME_STEP
        if not isinstance(envs, VectorEnv):
            envs = TranslationVectorEnv(envs, autoreset_mode=mode, **arguments)
        elif arguments or envs.metadata["autoreset_mode"] is not mode:
            raise MtgymError("Give a vector environment alone, and make it with SameStep.")
        self._envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Observation:
        """Start a new episode in every environment, and return the observations."""
        seeds: Any = None
        if self._seeds[0] is not None:
            # Under SB3's own `seed + row`, runs 0 and 1 would share every stream but one.
            seeds = np.random.SeedSequence(self._seeds[0]).generate_state(self.num_envs).tolist()
        keys = {key for each in self._options for key in each}
        if any(set(each) != keys for each in self._options):
            raise MtgymError("set_options needs the same keys for every row.")
        options = {key: [each[key] for each in self._options] for key in keys}
        observation, info = self._envs.reset(seed=seeds, options=options)
        self.reset_infos = [_row_of(info, row) for row in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observation

    def step_wait(self) -> VecEnvStepReturn:
        """Play the stored actions, and return observations, rewards, dones and infos."""
        observation, rewards, ended, _, info = self._envs.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(ended).tolist():
            self.reset_infos[row] = {k: info[k].item(row) for k in ("index", "source") if k in info}
            infos[row] = _row_of(info["final_info"], row)
            # The cap is a paid ending too. Were it a truncation, SB3 would add V on top.
            infos[row]["TimeLimit.truncated"] = False
            last = info["final_obs"]  # with text_info=False, batched as observations are
            last = {k: v[row] for k, v in last.items()} if isinstance(last, dict) else last[row]
            infos[row]["terminal_observation"] = last
        return observation, rewards.astype(np.float32), ended, infos

    def step_async(self, actions: NDArray[Any]) -> None:
        """Store one action for each environment, for `step_wait` to play."""
        self._actions = actions

    def close(self) -> None:
        """Close the underlying vector environment."""
        self._envs.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute of the shared vector environment, once for each index."""
        return [getattr(self._envs.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of the shared vector environment. `indices` must select all of it."""
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise MtgymError(f"The rows share {attr_name}, so it can only be set for all of them.")
        setattr(self._envs.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call `action_masks` or `render`, and return each selected environment's result."""
        if method_name not in ("action_masks", "render"):
            raise MtgymError(f"env_method takes action_masks or render, got {method_name!r}.")
        result = getattr(self._envs.unwrapped, method_name)(*args, **kwargs)
        return [None if result is None else result[row] for row in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Return `False` for each index, since the environments have no wrappers of their own."""
        return [False for _ in self._get_indices(indices)]


def _row_of(info: dict[str, Any], row: int) -> dict[str, Any]:
    """One row of Gymnasium's batched info, in Python's types."""
    return {
        key: column.item(row)
        for key, column in info.items()
        if isinstance(column, np.ndarray) and column.ndim == 1
        if not key.startswith("_") and (f"_{key}" not in info or info[f"_{key}"][row])
    }
