"""`mtgym/Translation-v0`, many sentences at a time, on arrays."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mtgym.data import Dataset, Task, Tokenizer
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.meter import Meter
from mtgym.envs.rules import BoolArray, EpisodeRules, EpisodeState, IntArray, Observation
from mtgym.envs.single import METADATA, checked_options, checked_render_mode
from mtgym.errors import require, unknown_name
from mtgym.metrics.base import FloatArray
from mtgym.rewards.reward_names import RewardLike
from mtgym.rewards.shaping_names import ShapingLike

IDLE = -1
"""The value in `options["index"]` that leaves a row without an episode at `reset`.

It is valid only when autoreset is disabled.
"""


class TranslationVectorEnv(VectorEnv[Observation, ArrayLike, NDArray[Any]]):
    """Runs B translation episodes at once, as a native Gymnasium vector environment.

    Row i behaves as a `TranslationEnv` seeded with `seed + i`, and the arguments not listed below
    are the same. The rows share one reward, with its noise and its history.

    With autoreset disabled, a finished row idles until it is reset: it ignores its action, pays 0,
    is not `terminated` again and costs no reward call.

    Args:
        num_envs: B, the number of rows.
        autoreset_mode: When a finished row starts its next episode: a Gymnasium `AutoresetMode`, or
            its value `NextStep`, `SameStep` or `Disabled`.
        manage_reward: If True, a seeded reset calls the reward's `reset`, and the start of any
            episode calls its `settle`. If False the caller does both, and so can have several
            batches scored against the same history.

    Attributes:
        num_envs (int): B, the number of rows.
        meter (Meter): The count of episodes and reward calls, over all rows.
    """

    def __init__(
        self,
        num_envs: int = 1,
        task: str | Path | Task = DEFAULT_TASK,
        *,
        pair: str | None = None,
        split: str = "train",
        reward: RewardLike = "bleu",
        shaping: ShapingLike = None,
        max_length: int | None = None,
        tokenizer: str | Tokenizer | None = None,
        bleu_tokenize: str | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        manage_reward: bool = True,
        meter: Meter | None = None,
        show_references: bool = True,
    ) -> None:
        require(num_envs >= 1, f"num_envs must be at least 1, got {num_envs}.")
        self.num_envs, self.meter = num_envs, meter or Meter()
        self.render_mode = checked_render_mode(render_mode)
        """`ansi`, `rgb_array` or None."""
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        """When a finished row starts its next episode."""
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        """The render modes, the frame rate and the autoreset mode."""
        self.dataset = Dataset(
            task,
            pair=pair,
            split=split,
            tokenizer=tokenizer,
            max_length=max_length,
            bleu_tokenize=bleu_tokenize,
        )
        """The split that sentences are drawn from."""
        self.tokenizer = self.dataset.tokenizer
        """Converts between text and actions."""
        self._episodes = EpisodeRules(
            self.dataset,
            num_envs,
            reward,
            shaping,
            self.meter,
            manage_reward=manage_reward,
            show_references=show_references,
        )
        self.single_action_space = self._episodes.action_space
        """The action space of one row, `Discrete(V)`."""
        self.single_observation_space = self._episodes.observation_space
        """The observation space of one row, as in `TranslationEnv`."""
        self.action_space = batch_space(self.single_action_space, num_envs)
        """The space of (B,) actions."""
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        """The space of observations, in which each array has B rows."""
        self._generators = [np.random.default_rng() for _ in range(num_envs)]
        self._was_reset = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """Start new episodes, and return the observations of all rows and `info`.

        Args:
            seed: One seed, of which row i gets `seed + i`, or a seed for each row.
            options: `reset_mask`, (B,) booleans, resets only those rows. `index` chooses the
                sentences: (B,) indices, or one for all rows. See also `IDLE`.
        """
        options = checked_options(options, "index", "reset_mask")
        mask = self._per_row("reset_mask", options.get("reset_mask", True))
        require(mask.dtype == np.bool_, f"reset_mask must hold booleans, got {mask.dtype}.")
        rows = np.flatnonzero(mask)
        if seed is not None:
            self._seed(seed, rows)
        if options.get("index") is None:
            info = self._start(rows)
        else:
            indices = self._per_row("index", options["index"])[rows]
            idle = (indices == IDLE) & (self.autoreset_mode is AutoresetMode.DISABLED)
            info = self._start(rows[~idle], indices[~idle])
            self._episodes.give_up(rows[idle])
        self._was_reset = True
        return self._episodes.observe(), info

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observation, FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        """Take (B,) actions, and return `(observations, rewards, terminated, truncated, info)`.

        The middle three are (B,), and `truncated` is always False. `info` has the keys of
        `TranslationEnv` in Gymnasium's batched form: an array under each `key`, and under `_key` a
        mask of the rows that it applies to.
        """
        if not self._was_reset:
            raise ResetNeeded("Call reset() before step().")
        actions = np.asarray(actions)
        require(
            actions.shape == (self.num_envs,),
            f"Expected {self.num_envs} actions, got shape {actions.shape}.",
        )
        waiting = np.flatnonzero(self._episodes.state.finished)
        outcome = self._episodes.advance(actions)
        ended = outcome.ended
        terminated = np.zeros(self.num_envs, np.bool_)
        terminated[ended] = True
        info = self._write_info({}, ended, outcome.endings)

        if self.autoreset_mode is AutoresetMode.NEXT_STEP and len(waiting):
            info = self._start(waiting, info=info)
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and len(ended):
            last = self._episodes.observe()
            final = [{key: batch[row] for key, batch in last.items()} for row in ended]
            info = {"final_info": info, "_final_info": terminated.copy()}
            info = self._start(ended, info=self._write_info(info, ended, {"final_obs": final}))
        truncated = np.zeros_like(terminated)
        return self._episodes.observe(), outcome.rewards, terminated, truncated, info

    def render(self) -> Any:
        """Return a tuple with each row's frame, or None without a render mode."""
        return tuple(self._episodes.render(self.render_mode)) if self.render_mode else None

    def action_masks(self) -> BoolArray:
        """Return (B, V) True for every action but padding and the start token."""
        return np.tile(self._episodes.action_mask, (self.num_envs, 1))

    def expecting(
        self, indices: IntArray, actions: IntArray, lengths: IntArray
    ) -> AbstractContextManager[None]:
        """Return a context manager that scores R known episodes before they are played.

        A reward made with `batched` then scores them all in one call, and not at each step on which
        some end. The rewards paid inside the block are the same as without it.

        Args:
            indices: (R,) each episode's sentence.
            actions: (R, T) its padded actions.
            lengths: (R,) its number of actions.
        """
        return self._episodes.expecting(indices, actions, lengths)

    def save_state(self) -> EpisodeState:
        """Return a snapshot of all rows. `state.select(rows)` reorders or repeats them."""
        return self._episodes.save()

    def restore_state(self, state: EpisodeState) -> Observation:
        """Go back to a snapshot that has B rows, and return its observations."""
        self._episodes.restore(state)
        self._was_reset = True
        return self._episodes.observe()

    def _seed(self, seed: int | Sequence[int | None], rows: IntArray) -> None:
        seeds = seed if isinstance(seed, Sequence) else range(seed, seed + self.num_envs)
        require(len(seeds) == self.num_envs, f"Expected {self.num_envs} seeds, got {len(seeds)}.")
        super().reset(seed=seeds[0])
        self._episodes.seed(seeds[0])
        for row in rows.tolist():
            if seeds[row] is not None:
                self._generators[row] = np.random.default_rng(seeds[row])

    def _start(
        self, rows: IntArray, indices: IntArray | None = None, info: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        if indices is None:
            drawn = [self._episodes.draw(self._generators[row]) for row in rows.tolist()]
            indices = np.array(drawn, np.int64)
        self._episodes.start(rows, indices)
        sources = [self.dataset.corpus.sources[index] for index in indices.tolist()]
        return self._write_info(
            info or {}, rows, {"index": indices.astype(np.int64), "source": sources}
        )

    def _write_info(
        self, info: dict[str, Any], rows: IntArray, entries: dict[str, Any]
    ) -> dict[str, Any]:
        """Gymnasium's batched form: an array for each key, and under `_key` the rows it covers."""
        for key, values in entries.items():
            column = values if isinstance(values, np.ndarray) else np.fromiter(values, object)
            if key not in info:
                blank = None if column.dtype == object else 0
                info[key] = np.full(self.num_envs, blank, column.dtype)
                info[f"_{key}"] = np.zeros(self.num_envs, np.bool_)
            info[key][rows] = column
            info[f"_{key}"][rows] = True
        return info

    def _per_row(self, name: str, value: ArrayLike) -> NDArray[Any]:
        array = np.asarray(value)
        require(
            array.shape in ((), (self.num_envs,)),
            f"{name} needs a value for each of {self.num_envs} rows, got shape {array.shape}.",
        )
        return np.broadcast_to(array, self.num_envs)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise unknown_name("autoreset mode", mode, [m.value for m in AutoresetMode]) from None
