"""Gymnasium's two interfaces around the `Rules` of any problem: one episode, or many at once."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mtgym.data import Dataset, Task
from mtgym.envs.rules import BoolArray, Entries, IntArray, Outcome, Rules
from mtgym.errors import require, require_within, unknown_name
from mtgym.metrics.base import FloatArray

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}

IDLE = -1
"""The value in `options["index"]` that leaves a row without an episode at `reset`.

It is valid only when autoreset is disabled.
"""


class _Shell:
    _rules_class: ClassVar[Callable[..., Rules]]  # takes the number of rows, `task` and the options

    def __init__(self, rules: Rules, render_mode: str | None, text_info: bool) -> None:
        if render_mode is not None and render_mode not in METADATA["render_modes"]:
            raise unknown_name("render mode", render_mode, METADATA["render_modes"])
        self._rules, self._text_info = rules, text_info
        self._rows = np.arange(len(rules.index))
        self.render_mode = render_mode
        """`ansi`, `rgb_array` or None."""
        self.dataset = rules.dataset
        """The split that sentences are drawn from."""
        self.tokenizer = rules.dataset.tokenizer
        """Converts between text and token ids."""
        self.meter = rules.meter
        """The count of episodes and reward calls."""

    @property
    def drawable(self) -> IntArray:
        """The indices of the sentences that random draws choose from."""
        return self._rules.drawable

    def _numbers(self, outcome: Outcome | None = None) -> Entries:
        """Return every row's `info` without text. What only an ending has is 0 until then."""
        rules = self._rules
        score, *statistics = np.zeros((1 + len(rules.statistic_names), len(self._rows)))
        if outcome and len(outcome.ended):
            score[outcome.ended] = outcome.endings["score"]
            for name, column in zip(rules.statistic_names, statistics, strict=True):
                column[outcome.ended] = outcome.endings["statistics"][name]
        named = dict(zip(rules.statistic_names, statistics, strict=True))
        numbers = {"index": rules.index.copy(), "score": score, **rules.progress(self._rows)}
        return numbers | ({"statistics": named} if named else {})


class SingleShell(_Shell, gymnasium.Env[Any, int | np.integer]):
    """An environment that plays one episode at a time, by rules that have one row."""

    metadata = METADATA
    """The render modes and the frame rate."""

    def __init__(
        self,
        task: str | Path | Task | Dataset | None = None,
        *,
        render_mode: str | None = None,
        text_info: bool = True,
        **options: Any,
    ) -> None:
        rules = self._rules_class(1, task=task, **options)
        super().__init__(rules, render_mode, text_info)
        self.action_space, self.observation_space = rules.action_space, rules.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return its first observation and `info`.

        `info` holds the sentence's `index`, its `source` text, and its `columns` if it has any.

        Args:
            seed: Seeds the draws of sentences, and resets and seeds the reward.
            options: `{"index": i}` chooses the sentence. By default one is drawn uniformly.
        """
        super().reset(seed=seed)
        self._rules.seed(seed)
        index = _checked_options(options, "index").get("index")
        if index is None:
            index = self._rules.draw(self.np_random)
        require(np.ndim(index) == 0, f"Expected one index, got {index}.")
        opening = self._rules.start(self._rows, np.array([index]))
        return self._observe(), self._info(opening)

    def step(self, action: int | np.integer) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one action, and return `(observation, reward, terminated, truncated, info)`.

        `truncated` is always False: reaching the length cap terminates the episode and pays its
        reward. The last step's `info` holds `index`, `hypothesis`, `references`, the unshaped
        reward as `score`, and each of its components as `score/NAME`.
        """
        if self._rules.finished[0]:
            raise ResetNeeded("No episode is under way. Call reset() first.")
        require(np.size(action) == 1, f"Expected one action, got {action}.")
        outcome = self._rules.advance(np.asarray(action).reshape(1))
        info = self._info(outcome.endings, outcome)
        return self._observe(), float(outcome.rewards[0]), len(outcome.ended) > 0, False, info

    def render(self) -> Any:
        """Return the source and the text so far, as a string or an image by `render_mode`.

        The references appear once the episode has ended. Without a render mode, returns None.
        """
        return self._rules.render(self.render_mode)[0] if self.render_mode else None

    def written(self) -> str:
        """Return the text that the episode has written so far."""
        return self._rules.written(self._rows)[0]

    def _observe(self) -> Any:
        return _row(self._rules.observe(), 0)

    def _info(self, entries: Entries, outcome: Outcome | None = None) -> dict[str, Any]:
        if not self._text_info:
            return _row(self._numbers(outcome), 0)
        return _row(entries | self._rules.progress(self._rows), 0)


class VectorShell(_Shell, VectorEnv[Any, ArrayLike, NDArray[Any]]):
    """A native vector environment. Row i behaves as the single one seeded with `seed + i`.

    With autoreset disabled, a finished row idles until it is reset: it ignores its action, pays 0,
    is not `terminated` again and costs no reward call.
    """

    def __init__(
        self,
        num_envs: int = 1,
        task: str | Path | Task | Dataset | None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        text_info: bool = True,
        **options: Any,
    ) -> None:
        require_within("num_envs", num_envs, 1)
        modes = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*AutoresetMode, *modes):
            raise unknown_name("autoreset mode", autoreset_mode, modes)
        rules = self._rules_class(num_envs, task=task, **options)
        super().__init__(rules, render_mode, text_info)
        self.num_envs = len(self._rows)
        """B, the number of rows."""
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        """When a finished row starts its next episode."""
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self.single_action_space = rules.action_space
        self.single_observation_space = rules.observation_space
        self.action_space = batch_space(rules.action_space, self.num_envs)
        self.observation_space = batch_space(rules.observation_space, self.num_envs)
        self.returns = np.zeros(self.num_envs)
        """(B,) what each row has been paid since its episode began."""
        self._generators = [np.random.default_rng() for _ in self._rows]
        self._was_reset = False

    @property
    def indices(self) -> IntArray:
        """(B,) the index of each row's latest sentence."""
        return self._rules.index.copy()

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, and return the observations of all rows and `info`.

        Args:
            seed: One seed, of which row i gets `seed + i`, or a seed for each row.
            options: `reset_mask`, (B,) booleans, resets only those rows. `index` chooses the
                sentences: (B,) indices, or one for all rows. See also `IDLE`.
        """
        options = _checked_options(options, "index", "reset_mask")
        mask = self._per_row("reset_mask", options.get("reset_mask", True))
        require(mask.dtype == np.bool_, f"reset_mask must hold booleans, got {mask.dtype}.")
        rows, indices = np.flatnonzero(mask), None
        if seed is not None:
            self._seed(seed, rows)
        if options.get("index") is not None:
            indices = self._per_row("index", options["index"])[rows]
            idle = (indices == IDLE) & (self.autoreset_mode is AutoresetMode.DISABLED)
            self._rules.give_up(rows[idle])
            rows, indices = rows[~idle], indices[~idle]
        info = self._start({}, rows, indices)
        self._was_reset, observations = True, self._rules.observe()
        if self._text_info:
            return observations, info
        info, none = self._numbers(), np.zeros(self.num_envs, np.bool_)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            info |= self._final(self._numbers(), none)
        return observations, info

    def step(
        self, actions: ArrayLike
    ) -> tuple[Any, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        """Take (B,) actions, and return `(observations, rewards, terminated, truncated, info)`.

        The middle three are (B,), and `truncated` is always False. `info` has the keys of the
        single environment in Gymnasium's batched form: an array under each `key`, and under `_key`
        a mask of the rows that it applies to. With `text_info=False` it applies to all rows.
        """
        if not self._was_reset:
            raise ResetNeeded("Call reset() before step().")
        actions, rules = np.asarray(actions), self._rules
        require(
            actions.shape == (self.num_envs,),
            f"Expected {self.num_envs} actions, got shape {actions.shape}.",
        )
        waiting, live = self._rows[rules.finished], self._rows[~rules.finished]
        outcome = rules.advance(actions)
        ended, terminated = outcome.ended, np.zeros(self.num_envs, np.bool_)
        terminated[ended] = True
        self.returns += outcome.rewards
        info = self._write(self._write({}, live, rules.progress(live)), ended, outcome.endings)

        final = {}
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and len(waiting):
            info = self._start(info, waiting)
        elif self.autoreset_mode is AutoresetMode.SAME_STEP:
            if not self._text_info:
                final = self._final(self._numbers(outcome), terminated)
            elif len(ended):
                closing = self._write({}, ended, rules.progress(ended) | outcome.endings)
                last, going = rules.observe(), self._rows[~terminated]
                final = {"final_info": closing, "_final_info": terminated.copy()}
                self._write(final, ended, {"final_obs": [_row(last, row) for row in ended]})
                info = self._write({}, going, rules.progress(going))
            info = self._start(info, ended) if len(ended) else info
        if not self._text_info:
            info = self._numbers(None if final else outcome)
        return rules.observe(), outcome.rewards, terminated, np.zeros_like(terminated), info | final

    def render(self) -> Any:
        """Return a tuple with each row's frame, or None without a render mode."""
        return tuple(self._rules.render(self.render_mode)) if self.render_mode else None

    def _seed(self, seed: int | Sequence[int | None], rows: IntArray) -> None:
        seeds = seed if isinstance(seed, Sequence) else range(seed, seed + self.num_envs)
        require(len(seeds) == self.num_envs, f"Expected {self.num_envs} seeds, got {len(seeds)}.")
        super().reset(seed=seeds[0])
        self._rules.seed(seeds[0])
        for row in rows.tolist():
            if seeds[row] is not None:
                self._generators[row] = np.random.default_rng(seeds[row])

    def _start(self, info: Entries, rows: IntArray, indices: IntArray | None = None) -> Entries:
        if indices is None:
            drawn = [self._rules.draw(self._generators[row]) for row in rows.tolist()]
            indices = np.array(drawn, np.int64)
        opening = self._rules.start(rows, indices)
        self.returns[rows] = 0
        return self._write(info, rows, opening | self._rules.progress(rows))

    def _final(self, numbers: Entries, ended: BoolArray) -> Entries:
        """Return `SameStep`'s keys as arrays of numbers, in which `ended` marks the real ones."""
        final = {"final_obs": self._rules.observe(), "final_info": numbers}
        return final | {f"_{key}": ended.copy() for key in final}

    def _write(self, info: Entries, rows: IntArray, entries: Entries) -> Entries:
        """Add to `info` in Gymnasium's batched form, in which `_key` marks the rows of `key`."""
        for key, values in entries.items():
            if isinstance(values, dict):
                self._write(info.setdefault(key, {}), rows, values)
            else:
                column = values if isinstance(values, np.ndarray) else np.fromiter(values, object)
                if key not in info:
                    blank = None if column.dtype == object else 0
                    info[key] = np.full(self.num_envs, blank, column.dtype)
                info[key][rows] = column
            info.setdefault(f"_{key}", np.zeros(self.num_envs, np.bool_))[rows] = True
        return info

    def _per_row(self, name: str, value: ArrayLike) -> NDArray[Any]:
        array = np.asarray(value)
        require(
            array.shape in ((), (self.num_envs,)),
            f"{name} needs a value for each of {self.num_envs} rows, got shape {array.shape}.",
        )
        return np.broadcast_to(array, self.num_envs)


def _row(batch: Any, row: int) -> Any:
    """Return one row of batched observations or entries, with plain numbers for NumPy's."""
    if isinstance(batch, dict):
        return {key: _row(values, row) for key, values in batch.items()}
    return batch[row].item() if isinstance(batch[row], np.generic) else batch[row]


def _checked_options(options: dict[str, Any] | None, *known: str) -> dict[str, Any]:
    for key in options or {}:
        if key not in known:
            raise unknown_name("reset option", key, known)
    return options or {}
