"""Users' wrappers around a run's vector environment: applying them, and seeing what they change."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NormalizeObservation

from mtgym.data import Dataset
from mtgym.envs.episodes import flat, play
from mtgym.envs.problem import Problem
from mtgym.envs.shells import IDLE
from mtgym.errors import MtgymError, require
from mtgym.plugins import load_object
from mtgym.rewards import RewardError, batched, make_reward

UNPAID = make_reward(batched(lambda sources, hypotheses, references: np.zeros(len(sources))))

_USE_ENV = "For a problem with other observations or actions, use --env FILE.py:FUNCTION."


def wrap(envs: VectorEnv, references: Sequence[str]) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost."""
    for reference in references:
        function = load_object(reference)
        try:
            envs = function(envs)
        except (Exception, SystemExit) as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}. {_USE_ENV}") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    return envs


def layers(envs: VectorEnv) -> Iterator[VectorEnv]:
    """Yield each wrapper, the outermost first."""
    while isinstance(envs, VectorWrapper):
        yield envs
        envs = envs.env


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
        require(
            not any(isinstance(each, NormalizeObservation) for each in layers(env)),
            "NormalizeObservation learns a scale that no checkpoint holds, so evaluation would "
            "show the policy other numbers. Scale by constants, with TransformObservation.",
        )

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
        """Compare what the wrappers show and pass on with the state of the plain problem."""
        if not self._is_plain:
            return
        live, state = self._live, self._inner.save_state()
        true = {
            "source": state.source,
            "source_length": self._inner.dataset.source_lengths[state.index, None],
            "prefix": state.prefix,
            "prefix_length": state.prefix_length[:, None],
        }
        require(
            np.array_equal(state.index[live], self._indices[live]),
            "A wrapper chose other sentences than the run asked for.",
        )
        require(
            actions is None
            or (
                (state.prefix_length[live] == self._steps).all()
                and np.array_equal(state.prefix[live, self._steps - 1], actions[live])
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
    envs = wrap(Problem().make_rows(dataset, reward=UNPAID, show_references=False), references)
    if any(getattr(each, "changes_source", False) for each in layers(envs)):
        return True
    envs.reset(seed=0)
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
