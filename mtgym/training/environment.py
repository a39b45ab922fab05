"""The vector environment that rollouts are played through, inside the users' wrappers."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from mtgym.data import Dataset
from mtgym.envs import Meter, TranslationVectorEnv
from mtgym.errors import MtgymError, require, warn
from mtgym.plugins import load_object
from mtgym.rewards import Reward, make_reward, make_shaping
from mtgym.rewards.shaping_names import ShapingLike
from mtgym.rewards.shuffled import Shuffled
from mtgym.scoring import segmentation_for
from mtgym.training.settings import RunSettings
from mtgym.training.user_state import restore_objects, save_objects, users_shapings

_ROWS = 256


class RunEnvironment:
    """A run's reward, shaping and wrapped environment, with the state that they keep."""

    def __init__(
        self,
        dataset: Dataset,
        settings: RunSettings,
        meter: Meter,
        *,
        seed: int,
        gamma: float | None,
    ) -> None:
        self._dataset, self._wrappers, self._meter, self._seed = (
            dataset,
            settings.wrapper,
            meter,
            seed,
        )
        self.true_reward = make_reward(settings.reward, {"device": settings.device})
        """What dev is judged by."""
        self.reward = Shuffled(self.true_reward) if settings.shuffle_rewards else self.true_reward
        self._has_log = settings.log is not None
        self.reward.adapt_to(segmentation_for(dataset.task.pair, dataset.bleu_tokenize))
        self.reward.reset(seed)
        self._shaping = make_shaping(settings.shaping, self.reward, {"device": settings.device})
        if self._shaping and self._shaping.gamma not in (1, gamma):
            warn(
                f"The shaping is for a discount of {self._shaping.gamma}. Unless the agent's "
                "--gamma is the same, it changes which translation is best."
            )

    @cached_property
    def envs(self) -> VectorEnv:
        require(not self._has_log, "A run on --log cannot play episodes. Use context.feedback.")
        return rollout_environment(
            self._dataset,
            self.reward,
            self._shaping,
            self._wrappers,
            seed=self._seed,
            meter=self._meter,
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "reward": deepcopy(self.reward.state_dict()),
            "wrappers": save_objects(_layers(self.envs)) if self._wrappers else [],
            "envs": self.envs.np_random.bit_generator.state if self._wrappers else None,
            "shapings": save_objects(users_shapings(self._shaping)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reward.load_state_dict(deepcopy(state["reward"]))
        if self._wrappers:
            restore_objects(_layers(self.envs), state["wrappers"], "wrappers")
        if state.get("envs"):  # only wrappers draw from this generator
            self.envs.np_random.bit_generator.state = state["envs"]
        if "shapings" in state:
            restore_objects(users_shapings(self._shaping), state["shapings"], "shapings")


def rollout_environment(
    dataset: Dataset,
    reward: Reward,
    shaping: ShapingLike,
    wrappers: Sequence[str],
    *,
    seed: int,
    meter: Meter | None = None,
) -> VectorEnv:
    """Its finished rows idle, and the caller resets and settles the reward."""
    inner = TranslationVectorEnv(
        _ROWS,
        dataset,
        reward=reward,
        shaping=shaping,
        autoreset_mode=AutoresetMode.DISABLED,
        manage_reward=False,
        meter=meter,
    )
    envs = wrap(inner, wrappers)
    envs.reset(seed=seed)
    return envs


def wrap(envs: VectorEnv, references: Sequence[str]) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost."""
    for reference in references:
        function = load_object(reference)
        try:
            envs = function(envs)
        except (Exception, SystemExit) as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}.") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    return envs


def _layers(envs: VectorEnv) -> Iterator[VectorEnv]:
    """Each wrapper, the outermost first."""
    while isinstance(envs, VectorWrapper):
        yield envs
        envs = envs.env
