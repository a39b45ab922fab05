"""Flat float observations, for agents that were written for CartPole."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from mtgym.data.window import Window
from mtgym.envs.shells import METADATA
from mtgym.envs.translation import TranslationEnv, TranslationVectorEnv
from mtgym.envs.translation_rules import EpisodeState, Observation
from mtgym.errors import MtgymError

Flat = NDArray[np.float32]


class WindowObservation(gymnasium.ObservationWrapper[Flat, Any, Any], RecordConstructorArgs):
    """Replaces the dict observation with a flat float vector, for agents with an MLP policy.

    With t tokens written, the vector joins one-hot encodings of the source tokens from t − `radius`
    to t + `radius`, and of the last `history` tokens written.

    Args:
        env: A `TranslationEnv`, wrapped or not.
        radius: Source tokens on each side of position t. By default `Task.radius`, or else 1.
        history: How many of the last tokens written to show.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], radius: int | None = None, history: int = 1
    ) -> None:
        RecordConstructorArgs.__init__(self, radius=radius, history=history)
        super().__init__(env)
        self._window = _window_on(env.unwrapped, TranslationEnv, radius, history)
        self.observation_space = _space(self._window)
        """A flat float32 `Box` from 0 to 1."""

    def observation(self, observation: Observation) -> Flat:
        """Convert a dict observation to the flat vector."""
        return _one_hot(self._window, observation)

    def restore_state(self, state: EpisodeState) -> Flat:
        """Go back to a snapshot from `save_state`, and return its flat observation."""
        return self.observation(self.env.get_wrapper_attr("restore_state")(state))


class VectorWindowObservation(VectorWrapper):
    """`WindowObservation` for a `TranslationVectorEnv`, in any autoreset mode.

    It takes the same arguments. Observations are (B, F), where F is the size of the flat vector.
    """

    def __init__(self, env: VectorEnv, radius: int | None = None, history: int = 1) -> None:
        super().__init__(env)
        self._window = _window_on(env.unwrapped, TranslationVectorEnv, radius, history)
        self.single_observation_space = _space(self._window)
        """The space of one row: a flat float32 `Box` from 0 to 1."""
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        """The space of (B, F) observations."""
        self.autoreset_mode = self.metadata["autoreset_mode"]
        """The wrapped environment's autoreset mode. TorchRL reads it here."""

    def reset(self, **arguments: Any) -> tuple[Flat, dict[str, Any]]:
        """Reset as `TranslationVectorEnv.reset` does, with flat observations."""
        observations, info = self.env.reset(**arguments)
        return _one_hot(self._window, observations), self._flat_finals(info)

    def step(self, actions: Any) -> tuple[Flat, Any, Any, Any, dict[str, Any]]:
        """Step as `TranslationVectorEnv.step` does, with flat observations, `final_obs` too."""
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        flat = _one_hot(self._window, observations)
        return flat, rewards, terminated, truncated, self._flat_finals(info)

    def _flat_finals(self, info: dict[str, Any]) -> dict[str, Any]:
        if isinstance(final := info.get("final_obs"), dict):  # with text_info=False
            return info | {"final_obs": _one_hot(self._window, final)}
        for row in np.flatnonzero(info.get("_final_obs", ())):
            info["final_obs"][row] = _one_hot(self._window, info["final_obs"][row])
        return info


def make_grammar(
    task: Any = "grammar", *, radius: int | None = None, history: int = 1, **arguments: Any
) -> WindowObservation:
    """The entry point of `mtgym/Grammar-v0`."""
    return WindowObservation(TranslationEnv(task, **arguments), radius, history)


make_grammar.metadata = METADATA  # type: ignore[attr-defined]  # gym.make reads the render modes


def make_vector_grammar(
    num_envs: int = 1,
    task: Any = "grammar",
    *,
    radius: int | None = None,
    history: int = 1,
    **arguments: Any,
) -> VectorWindowObservation:
    """The vector entry point of `mtgym/Grammar-v0`."""
    envs = TranslationVectorEnv(num_envs, task, **arguments)
    return VectorWindowObservation(envs, radius, history)


def _window_on(game: Any, kind: type, radius: int | None, history: int) -> Window:
    if not isinstance(game, kind):
        raise MtgymError(f"This wrapper needs a {kind.__name__} inside, got {game}.")
    dataset = game.dataset  # type: ignore[attr-defined]
    wanted = (dataset.task.radius or 1) if radius is None else radius
    return Window(dataset.tokenizer, wanted, history)


def _space(window: Window) -> gymnasium.Space[Any]:
    return gymnasium.spaces.Box(0.0, 1.0, (window.size,), np.float32)


def _one_hot(window: Window, observation: Observation) -> Flat:
    """Of one observation, or of a batch."""
    keys = ("source", "source_length", "prefix", "prefix_length")
    active = window.features(*(np.atleast_2d(observation[key]) for key in keys))
    flat = np.zeros((len(active), window.size), np.float32)
    flat[np.arange(len(active))[:, None], active] = 1
    return flat if observation["source"].ndim == 2 else flat[0]
