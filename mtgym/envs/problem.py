"""The problem that a run is posed: an environment, its options and the wrappers around it."""

import ast
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv

from mtgym.data import Dataset, Task
from mtgym.envs.meter import Meter
from mtgym.envs.translation import TranslationEnv, TranslationVectorEnv
from mtgym.envs.user_envs import Copies, Counted, require_fixed_scales
from mtgym.errors import MtgymError, blaming, require
from mtgym.metrics import Segmentation
from mtgym.plugins import is_file_reference, load_object
from mtgym.rewards import make_reward
from mtgym.rewards.base import DerivedReward
from mtgym.scoring import segmentation_for

PLAIN = "mtgym/Translation-v0"
_ROWS = 256
_COPIES = 16  # each loads its own data, and they are stepped one after another
_SET_BY_THE_RUN = ("task", "pair", "split", "reward", "shaping")
_ROW_OPTIONS: dict[str, Any] = {
    "autoreset_mode": AutoresetMode.DISABLED,
    "manage_reward": False,
    "text_info": True,
}


class _Lent(DerivedReward):
    """The run's reward inside a user's environment, where only the run may seed or settle it.

    If that wraps one of ours, each reset would settle it, and pay a source's samples unequally.
    """

    def reset(self, seed: int) -> None: ...

    def settle(self) -> None: ...

    def adapt_to(self, segmentation: Segmentation) -> None: ...


@dataclass(frozen=True)
class Problem:
    """An environment, by the settings of a run that name it. By default the plain problem."""

    env: str | None = None
    """A Gymnasium id, or `FILE.py:FUNCTION`."""
    env_option: Sequence[str] = ()
    """`NAME=VALUE` for each further argument of the environment."""
    wrapper: Sequence[str] = ()
    """`FILE.py:FUNCTION` for each wrapper of the vector environment, the first innermost."""

    def __post_init__(self) -> None:
        require(bool(self.env) or not self.env_option, "--env-option needs an --env to pass it to.")
        for name in self.options.keys() & _SET_BY_THE_RUN:
            raise MtgymError(f"The run sets the environment's {name}. Give it as --{name}.")

    @property
    def options(self) -> dict[str, Any]:
        """The environment's further arguments. A value is a Python literal, or else text."""
        options = {}
        for option in self.env_option:
            name, equals, text = (part.strip() for part in option.partition("="))
            require(bool(name and equals), f"--env-option takes NAME=VALUE, got {option!r}.")
            name = name.replace("-", "_")
            require(name not in options, f"--env-option gives {name} twice.")
            options[name] = text
            with suppress(ValueError, SyntaxError, TypeError):
                options[name] = ast.literal_eval(
                    text.title() if text in ("true", "false") else text
                )
        return options

    @property
    def is_ours(self) -> bool:
        """Whether the environment is one of mtgym's, which have a native vector form."""
        if self.env is None or is_file_reference(self.env):
            return self.env is None
        return str(self._spec().vector_entry_point).startswith("mtgym.")

    def default_task(self) -> tuple[str | None, str | None]:
        """Return the task and the pair that the environment plays if it is given none."""
        defaults = {name: each.default for name, each in self._parameters().items()}
        defaults |= {} if is_file_reference(str(self.env)) else self._spec().kwargs
        task, pair = (defaults.get(name) for name in ("task", "pair"))
        if task is None:  # it may leave the choice to one of ours that it wraps, or to its model
            with suppress(MtgymError):  # which the run will report, if a task does not mend it
                task = getattr(_dataset_of(self._single({})), "task", None)
        if isinstance(task, Task):
            return task.name, task.pair
        return (
            str(task) if isinstance(task, str | Path) else None,
            pair if isinstance(pair, str) else None,
        )

    def make(self, *, meter: Meter | None = None, **given: Any) -> gymnasium.Env[Any, Any]:
        """Create a single environment, without the wrappers.

        Args:
            meter: Counts its episodes.
            **given: Arguments of `TranslationEnv`. One that is not ours gets `task`, `pair` and
                `split`, and a `reward` or `shaping` that is not None.
        """
        if self.env is None:
            return TranslationEnv(meter=meter, **_without_none(given))
        if self.is_ours:
            env = self._single(_without_none(given | {"meter": meter}))
        else:
            task = task.name if isinstance(task := given.get("task"), Task) else task
            own = {"task": task, "pair": given.get("pair"), "split": given.get("split", "train")}
            own |= _without_none({name: given.get(name) for name in ("reward", "shaping")})
            is_shaped = "shaping" in own
            env = Counted(self._single(own), self.env, meter or Meter(), is_shaped=is_shaped)
        self.require_playable(env.observation_space, env.action_space)
        return env

    def make_rows(self, dataset: Dataset, *, copies: int = _COPIES, **given: Any) -> VectorEnv:
        """Create the vector environment that `play` takes, without the wrappers.

        Its finished rows idle, and the caller resets and settles the reward.

        Args:
            dataset: The split to play.
            copies: The number of rows, if the environment is not ours.
            **given: `reward`, `shaping`, `meter` and `show_references`. An environment that names
                a `reward` and is given none gets BLEU.
        """
        given, pair = _without_none(given), dataset.task.pair
        if self.env is None:
            return TranslationVectorEnv(_ROWS, dataset, **given | _ROW_OPTIONS)
        given |= {"task": dataset.task, "pair": pair, "split": dataset.split}
        given |= {"bleu_tokenize": dataset.bleu_tokenize}
        if self.is_ours:
            for name in self.options.keys() & {*_ROW_OPTIONS, "meter", "show_references"}:
                raise MtgymError(f"The run sets the environment's {name}, so it is no option.")
            return self._created(gymnasium.make_vec, self.env, _ROWS, **given | _ROW_OPTIONS)
        references = dataset.corpus.references
        if "reward" in given or self.takes_reward():
            reward = make_reward(given.get("reward", "bleu"))
            reward.adapt_to(segmentation_for(pair, dataset.bleu_tokenize).fitted(references))
            given["reward"] = _Lent(reward)
        envs = [self.make(**given) for _ in range(copies)]
        require_fixed_scales(envs[0])
        inner = _dataset_of(envs[0])
        require(
            inner is None or inner.corpus.references == references,
            f"{self.env} plays other sentences than {dataset.corpus.origin}, which it was asked "
            "for. It must pass on its task, pair and split.",
        )
        return Copies(envs)

    def takes_reward(self) -> bool:
        """Whether the environment names `reward` among its arguments."""
        return self.is_ours or "reward" in self._parameters()

    def require_playable(self, observations: gymnasium.Space[Any], actions: Any) -> None:
        """Raise `MtgymError` unless a small network can act in these spaces."""
        require(
            isinstance(actions, spaces.Discrete),
            f"{self.env} must have Discrete actions, and has {actions}.",
        )
        require(
            isinstance(observations, spaces.Box) and len(observations.shape) == 1,
            f"{self.env} must have a flat Box observation, and has a {type(observations).__name__} "
            f"of the shape {observations.shape}. Gymnasium's FlattenObservation may help.",
        )

    def _single(self, arguments: dict[str, Any]) -> gymnasium.Env[Any, Any]:
        if is_file_reference(name := str(self.env)):
            env = self._created(load_object(name), **arguments)
        else:
            env = self._created(gymnasium.make, name, **arguments)
        require(isinstance(env, gymnasium.Env), f"{name} must return a single gymnasium.Env.")
        return env

    def _created(self, create: Callable[..., Any], *first: Any, **arguments: Any) -> Any:
        arguments |= self.options
        try:
            return create(*first, **arguments)
        except MtgymError:
            raise
        except (Exception, SystemExit) as error:
            cause = str(error).partition(" was raised from the environment creator")[0]
            names = ", ".join(n for n in (*_SET_BY_THE_RUN, *self.options) if n in arguments)
            raise MtgymError(
                f"Cannot create {self.env} with {names or 'no arguments'}: "
                f"{type(error).__name__}: {cause}"
            ) from error

    def _spec(self) -> EnvSpec:
        module, _, name = str(self.env).rpartition(":")
        with blaming(f"--env takes a Gymnasium id or FILE.py:FUNCTION, got {self.env!r}"):
            if module:
                __import__(module)
            return gymnasium.spec(name)

    def _parameters(self) -> dict[str, inspect.Parameter]:
        name = str(self.env)
        create = load_object(name) if is_file_reference(name) else self._spec().entry_point
        create = load_env_creator(create) if isinstance(create, str) else create
        require(callable(create), f"{name} must be a function that returns an environment.")
        return dict(inspect.signature(create).parameters)  # type: ignore[arg-type]


def spell_options(options: dict[str, Any]) -> list[str]:
    """Return `NAME=VALUE` for each option, in the form that `Problem.options` reads back."""
    return [f"{name}={value!r}" for name, value in options.items()]


def _dataset_of(env: gymnasium.Env[Any, Any]) -> Dataset | None:
    """Return what an environment draws from, if it is one of ours or wraps one."""
    dataset = getattr(env.unwrapped, "dataset", None)
    return dataset if isinstance(dataset, Dataset) else None


def _without_none(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}
