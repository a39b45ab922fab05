"""A run's environment: its reward, its shaping and its wrappers, and playing episodes in it."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from torch import Tensor

from mtgym.data import Dataset
from mtgym.envs import Meter
from mtgym.envs.episodes import Episodes, replay
from mtgym.envs.rules import IntArray
from mtgym.envs.user_envs import layers
from mtgym.envs.user_wrappers import Watched, changes_source, wrap
from mtgym.errors import require, warn
from mtgym.rewards import make_reward, make_shaping
from mtgym.rewards.base import walk
from mtgym.rewards.imperfect import Shuffled
from mtgym.scoring import segmentation_for
from mtgym.training.interaction import Actor
from mtgym.training.settings import RunSettings
from mtgym.training.user_state import restore_objects, save_objects, users_shapings


class RunEnvironment:
    """A run's reward, shaping and wrapped environment, with the state that they keep.

    Args:
        wrappers_act: False for a resumed run that began when wrappers could only change the pay.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: RunSettings,
        meter: Meter,
        *,
        seed: int,
        gamma: float | None,
        show_references: bool,
        wrappers_act: bool,
    ) -> None:
        self._dataset, self._settings, self._meter, self._seed = dataset, settings, meter, seed
        self.problem, self._wrappers_act = settings.problem, wrappers_act
        self._show_references = show_references or not wrappers_act
        self.true_reward = make_reward(settings.reward, {"device": settings.device})
        """What dev is judged by."""
        self.reward = Shuffled(self.true_reward) if settings.shuffle_rewards else self.true_reward
        self.reward.adapt_to(segmentation_for(dataset.task.pair, dataset.bleu_tokenize))
        self.reward.reset(seed)
        self._shaping = make_shaping(settings.shaping, self.reward, {"device": settings.device})
        if self._shaping and self._shaping.gamma not in (1, gamma):
            warn(
                f"The shaping is for a discount of {self._shaping.gamma}. Unless the agent's "
                "--gamma is the same, it changes which translation is best."
            )

    @cached_property
    def is_interactive(self) -> bool:
        """Whether the agent must look before each action, and cannot sample whole sentences."""
        env, wrappers = self.problem.env, self.problem.wrapper if self._wrappers_act else ()
        found = bool(env or (wrappers and changes_source(self._dataset, wrappers)))
        require(
            not found or not any(each.needs_groups for each in walk(self.reward)),
            "The reward compares a source's episodes, and this environment pays each at its end.",
        )
        return found

    @cached_property
    def envs(self) -> VectorEnv:
        require(
            not self._settings.log, "A run on --log cannot play episodes. Use context.feedback."
        )
        reward = self.true_reward if self.problem.env else self.reward
        inner = self.problem.make_rows(
            self._dataset,
            reward=reward if self._settings.passes_reward else None,
            shaping=self._shaping,
            meter=self._meter,
            show_references=self._show_references,
        )
        return wrap(inner, self.problem.wrapper, seed=self._seed)

    def replay(self, indices: IntArray, actions: IntArray, lengths: IntArray) -> Episodes:
        """Play (R, T) given actions on R sentences."""
        observing = self.is_interactive
        return self._paid(replay(self._watched, indices, actions, lengths, observing=observing))

    def interact(self, actor: Actor, indices: IntArray) -> tuple[Episodes, Tensor, Tensor]:
        """Let an actor play R sentences, and return what `Actor.play` does."""
        episodes, log_probs, entropy = actor.play(self._watched, indices)
        return self._paid(episodes), log_probs, entropy

    @cached_property
    def _watched(self) -> VectorEnv:
        if not self.problem.wrapper:
            return self.envs
        is_plain = self._wrappers_act and not self.problem.env
        return Watched(self.envs, is_plain=is_plain, fixed_source=not self.is_interactive)

    def _paid(self, episodes: Episodes) -> Episodes:
        """Shuffle whole totals for the control, since an environment adds pay of its own."""
        if self.problem.env and isinstance(self.reward, Shuffled):
            drawn = self.reward.draw(episodes.rewards.sum(axis=1))
            episodes.rewards[:] = 0
            episodes.rewards[np.arange(len(drawn)), episodes.lengths - 1] = drawn
            episodes.endings["score"] = drawn
        return episodes

    def state_dict(self) -> dict[str, Any]:
        is_built = self.problem.env or self.problem.wrapper  # only these draw random numbers
        return {
            "reward": deepcopy(self.reward.state_dict()),
            "wrappers": save_objects(layers(self.envs)) if self.problem.wrapper else [],
            "envs": self.envs.np_random.bit_generator.state if is_built else None,
            "shapings": save_objects(users_shapings(self._shaping)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["envs"]:
            self.envs.np_random.bit_generator.state = state["envs"]
        if self.problem.wrapper:
            restore_objects(layers(self.envs), state["wrappers"], "wrappers")
        self.reward.load_state_dict(deepcopy(state["reward"]))
        if state["shapings"] is not None:
            restore_objects(users_shapings(self._shaping), state["shapings"], "shapings")
