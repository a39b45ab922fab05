"""What an entrant with its own loop is given: metered environments, a seed and a budget."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NoReturn, Protocol, Self
from weakref import WeakSet

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from mtgym.bench.run.playing import reward_for
from mtgym.data import Task
from mtgym.envs import TranslationVectorEnv
from mtgym.envs.user_wrappers import wrap
from mtgym.errors import MtgymError, require
from mtgym.models import Checkpoint
from mtgym.training.run_meter import RunMeter, are_repeats_free
from mtgym.training.settings import RunSettings

_ONE_PROCESS = (
    "A trial's environments count their episodes in its own process, and cannot go to another. "
    "Use trial.make_vec, or a vector environment without subprocesses."
)


class _Host(Protocol):
    """The benchmark's side of a trial."""

    task: Task
    arguments: dict[str, Any]
    """Of every environment, for training and for scoring alike."""
    wrapper: Callable[[Any], Any] | None

    def warm_start(self) -> Checkpoint: ...

    def evaluate(self, policy: Any) -> None: ...


class Trial:
    """What a benchmark gives a script that has its own training loop, for one run.

    The benchmark calls the script's `main(trial, **settings)`. The script trains on environments
    from `make_env` or `make_vec`, which count its episodes, stops when `exhausted` is true, and
    returns its policy to be scored. Scripts do not create a `Trial` themselves.
    """

    def __init__(self, settings: RunSettings, host: _Host) -> None:
        self.seed = settings.seed
        """The run's seed. Python's, NumPy's and torch's global generators already use it."""
        self.episodes = settings.episodes
        """The budget in episodes, or `None` if the budget is in CPU seconds."""
        self._settings, self._host = settings, host
        self._meter = _LimitedMeter(settings, lambda: self.exhausted)
        self._reported = -1  # the last of the budget's stages that `keep_training` reported in
        self._seeds = np.random.SeedSequence(settings.seed)
        self._started = time.process_time()

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent, from 0 to 1."""
        if self.episodes:
            end = self.episodes - self._meter.reserve
            return min(self._meter.used / end, 1.0) if end > 0 else 1.0
        return min(self._seconds / (self._settings.seconds or 1), 1.0)

    @property
    def exhausted(self) -> bool:
        """Whether the budget is spent. Check it at every step.

        It is true as soon as one more episode in each parallel environment could pass the budget.
        A run that passes it fails.
        """
        return self.progress >= 1

    def keep_training(self, policy: Any) -> bool:
        """Return `not exhausted`, and `report` the policy whenever a point of the curve is due.

        Call it at every step, and the curve has the same points as a method's:

            model.learn(10**12, callback=lambda *_: trial.keep_training(model))
        """
        stage = int(self.progress * self._settings.evaluations)
        if stage > self._reported and not self.exhausted:
            self._reported = stage
            self.report(policy)
        return not self.exhausted

    def make_env(self) -> Any:
        """Create a seeded training environment whose episodes count against the budget.

        It is the row's `env`, or else a `TranslationEnv`, and shows no reference translations.

        Raises:
            MtgymError: If the run has a `wrapper` setting, which needs `make_vec`.
        """
        require(not self._settings.wrapper, "A wrapper is for a vector environment: use make_vec.")
        env = self._settings.problem.make(**self._training_arguments())
        self._meter.watch(env)
        env.reset(seed=self._next_seeds(1)[0])
        env.action_space.seed(self._next_seeds(1)[0])
        return env

    def make_vec(
        self, num_envs: int, *, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP
    ) -> VectorEnv:
        """Create a Gymnasium vector environment, like `make_env` but much faster.

        The run's `wrapper` setting, if any, is applied to it.

        Args:
            num_envs: How many sentences are translated in parallel.
            autoreset_mode: When a finished episode is reset, as in Gymnasium.
        """
        problem, given = self._settings.problem, self._training_arguments()
        inner: Any
        if problem.env is None:
            inner = TranslationVectorEnv(num_envs, autoreset_mode=autoreset_mode, **given)
        elif problem.is_ours:
            given |= problem.options | {"autoreset_mode": autoreset_mode}
            inner = gymnasium.make_vec(problem.env, num_envs, **given)
        else:
            copies = [lambda: problem.make(**self._training_arguments())] * num_envs
            inner = SyncVectorEnv(copies, autoreset_mode=autoreset_mode)
        self._meter.watch(inner)
        inner.reset(seed=self._next_seeds(num_envs))
        inner.action_space.seed(self._next_seeds(1)[0])
        return wrap(inner, self._settings.wrapper)

    def warm_start(self) -> Checkpoint:
        """Return a fresh copy of the warm start: the trained model that all methods start from."""
        return self._host.warm_start()

    def score_with(self, wrapper: Callable[[Any], Any]) -> None:
        """Set a wrapper for the environment in which the policy is evaluated.

        Use it if the policy was trained on wrapped observations.

        Args:
            wrapper: A function that takes a single environment and returns it wrapped.
        """
        self._host.wrapper = wrapper

    def report(self, policy: Any) -> None:
        """Evaluate a policy on the dev split, and add the score to the run's learning curve.

        This does not count against the budget.

        Args:
            policy: Anything that the script may return: a function from an observation to an
                action, an object with `act` or `predict`, a function from a list of sources to
                their translations, or a `Checkpoint`.
        """
        paused = time.process_time()
        self._host.evaluate(policy)
        self._started += time.process_time() - paused

    @property
    def _seconds(self) -> float:
        return time.process_time() - self._started

    def _training_arguments(self) -> dict[str, Any]:
        settings, task = self._settings, self._host.task
        own: dict[str, Any] = {"task": task, "split": settings.split, "shaping": settings.shaping}
        own |= {"reward": reward_for(settings)} | ({"pair": task.pair} if settings.env else {})
        self._meter.frees_repeats = are_repeats_free(settings, own["reward"])
        return self._host.arguments | own | {"meter": self._meter, "show_references": False}

    def _next_seeds(self, count: int) -> list[int]:
        return self._seeds.spawn(1)[0].generate_state(count).tolist()

    def __reduce__(self) -> NoReturn:
        raise MtgymError(_ONE_PROCESS)


def spent_by(trial: Trial) -> dict[str, float]:
    """Its costs so far. Raises if it has overspent, even where the script caught that error."""
    meter = trial._meter
    require(meter.overspent is None, str(meter.overspent))
    counts = {"steps": 0, "episodes": meter.episodes, "reward_calls": meter.reward_calls}
    return {**counts, "repeats": meter.repeats, "seconds": trial._seconds}


class _LimitedMeter(RunMeter):
    """Fails a script that goes on after its trial is exhausted."""

    def __init__(self, settings: RunSettings, is_exhausted: Callable[[], bool]) -> None:
        super().__init__()
        self._budget, self._is_exhausted = settings.episodes, is_exhausted
        self._is_strict = settings.strict_budget and bool(settings.episodes)
        self._environments: WeakSet[Any] = WeakSet()
        self._batch, self._process = 1, os.getpid()
        self.overspent: str | None = None

    @property
    def reserve(self) -> int:
        """How far before the budget's end a script must stop, so that no step can pass it."""
        return self._batch - 1 if self._is_strict else 0

    def watch(self, env: Any) -> None:
        """Allow for one more environment. Single ones that exist side by side make a batch too."""
        self._environments.add(env)
        sizes = [getattr(each, "num_envs", 0) for each in self._environments]
        self._batch = max(self._batch, sizes.count(0), *sizes)

    def add(self, episodes: int, reward_calls: int) -> None:
        require(os.getpid() == self._process, _ONE_PROCESS)
        super().add(episodes, reward_calls)
        if self._budget is None and self._is_exhausted():
            self._budget = math.ceil(self.used)  # what a budget in seconds has bought
        slack = 0 if self._is_strict else self._batch
        if self._budget is not None and self.used > self._budget + slack:
            self.overspent = (
                f"The script overspent: {self.used:,.0f} episodes, where the budget ended at "
                f"{self._budget:,} and a batch is {self._batch:,}. Check trial.exhausted at every "
                "step."
            )
            raise MtgymError(self.overspent)

    def __deepcopy__(self, _: Any) -> Self:
        return self  # a copy of an environment still spends the same budget

    def __reduce__(self) -> NoReturn:
        raise MtgymError(_ONE_PROCESS)
