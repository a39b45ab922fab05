"""Users' wrappers around a run's vector environment: applying them, and seeing what they change."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv, VectorWrapper

from mtgym.data import Dataset
from mtgym.envs.episodes import flat, play
from mtgym.envs.problem import Problem
from mtgym.envs.shells import IDLE
from mtgym.envs.user_envs import layers, require_fixed_scales
from mtgym.errors import MtgymError, blaming, require
from mtgym.plugins import load_object
from mtgym.rewards import RewardError, batched, make_reward

UNPAID = make_reward(batched(lambda sources, hypotheses, references: np.zeros(len(sources))))

_USE_ENV = "For a problem with other observations or actions, use --env FILE.py:FUNCTION."


def wrap(
    envs: VectorEnv,
    references: Sequence[str],
    *,
    seed: int | None = None,
    load: Callable[[str], Any] = load_object,
) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost, and then reset with any `seed`."""
    for reference in references:
        function = load(reference)
        try:
            envs = function(envs)
        except (Exception, SystemExit) as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}. {_USE_ENV}") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    if seed is not None:
        with blaming(f"The environment or a wrapper failed in reset(seed={seed})"):
            envs.reset(seed=seed)
    return envs


class _SourceChanged(MtgymError):
    pass


class Watched(VectorWrapper):
    """Goes around the users' wrappers, and refuses at each step what a run cannot honour.

    Args:
        is_plain: Whether a decoder plays the plain problem, so that only its source may change.
        fixed_source: Refuse that too. A run that samples before it plays would not see a change.
    """

    def __init__(self, env: VectorEnv, *, is_plain: bool, fixed_source: bool) -> None:
        super().__init__(env)
        self._is_plain, self._fixed_source = is_plain, fixed_source
        self._inner: Any = env.unwrapped
        require_fixed_scales(env)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self._indices = np.array(options["index"])
        self._live, self._steps = self._indices != IDLE, 0
        observations, info = self._guarded(self.env.reset, seed=seed, options=options)
        self._check(observations, None)
        return observations, info

    def step(self, actions: Any) -> Any:
        observations, paid, terminated, truncated, info = self._guarded(
            self.env.step, actions.copy()
        )
        if (unpaid := self._live & ~np.isfinite(paid)).any():
            index, dataset = self._indices[unpaid][0], getattr(self._inner, "dataset", None)
            source = f", source {dataset.corpus.sources[index]!r}" if dataset else ""
            raise RewardError(f"A wrapper paid NaN or infinity on sentence {index}{source}.")
        self._steps += 1
        self._check(observations, actions)
        self._live = self._live & ~(terminated | truncated)
        return observations, paid, terminated, truncated, info

    def _guarded(self, call: Any, *arguments: Any, **named: Any) -> Any:
        try:
            return call(*arguments, **named)
        except MtgymError:
            raise
        except (Exception, SystemExit) as error:
            sentences = ", ".join(map(str, dict.fromkeys(self._indices[self._live].tolist())))
            hint = (
                " A method that reads no references gets none in info: pay for them by --shaping."
                if error.args == ("references",)
                else ""
            )
            raise RewardError(
                f"A wrapper raised {error!r} on one of the sentences {sentences}.{hint}"
            ) from error

    def _check(self, observations: Any, actions: Any) -> None:
        require(
            np.array_equal(self._inner.indices[self._live], self._indices[self._live]),
            "A wrapper chose other sentences than the run asked for. It must pass on the options "
            "of reset.",
        )
        if self._is_plain:
            self._check_plain(observations, actions)
        elif isinstance(space := self.single_observation_space, Box):
            require(
                np.shape(observations) == (self.num_envs, *space.shape)
                and bool(np.isfinite(np.asarray(observations)[self._live]).all()),
                "A wrapper must give finite observations that have the shape of its "
                f"single_observation_space, {space.shape}.",
            )

    def _check_plain(self, observations: Any, actions: Any) -> None:
        """Compare what the wrappers show and pass on with the state of the plain problem."""
        live, true = self._live, self._inner._rules.observe()
        require(
            actions is None
            or (
                (true["prefix_length"][live] == self._steps).all()
                and np.array_equal(true["prefix"][live, self._steps - 1], actions[live])
            ),
            f"A wrapper changes the actions, but the decoder's are its tokens. {_USE_ENV}",
        )
        require(
            isinstance(observations, dict)
            and observations.keys() == true.keys()
            and all(np.shape(observations[key]) == true[key].shape for key in true)
            and all(
                np.array_equal(observations[key][live], true[key][live])
                for key in ("prefix", "prefix_length")
            ),
            "Of an observation, a wrapper may change only the values of source and source_length, "
            f"since the decoder reads nothing else. {_USE_ENV}",
        )
        seen = flat(observations)[live]
        if self._fixed_source and not np.array_equal(seen, flat(true)[live]):
            raise _SourceChanged(
                "A wrapper has begun to change the source, which it did not do when the run "
                "started. Give its class `changes_source = True`, and train anew."
            )
        words = self._inner.tokenizer.source_vocab_size
        require(
            seen.dtype.kind in "iu"
            and bool((seen >= 0).all() and (seen[:, 1:] < words).all())
            and bool((seen[:, 0] < seen.shape[1]).all()),
            f"A wrapper must show a source as integers from 0 to {words - 1}, with a length that "
            "fits its array.",
        )


def changes_source(dataset: Dataset, references: Sequence[str]) -> bool:
    """Find out whether wrappers change the source that the plain problem shows.

    It plays unpaid random episodes inside wrappers of its own, so that the run's keep their state.
    """
    inner = Problem().make_rows(dataset, reward=UNPAID, show_references=False)
    envs = wrap(inner, references, seed=0)
    if any(getattr(each, "changes_source", False) for each in layers(envs)):
        return True
    words, generator = np.flatnonzero(dataset.tokenizer.action_mask()), np.random.default_rng(0)
    try:
        play(
            Watched(envs, is_plain=True, fixed_source=True),
            generator.choice(dataset.drawable, envs.num_envs),
            lambda places, *_: generator.choice(words, len(places)),
            observing=False,
        )
    except _SourceChanged:
        return True
    except RewardError:  # it may need real pay. If it fails on that too, the run will say so
        pass
    return False
