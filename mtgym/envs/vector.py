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
"""In `options["index"]` with autoreset disabled: this row sits the batch out."""


class TranslationVectorEnv(VectorEnv[Observation, ArrayLike, NDArray[Any]]):
    """Row i behaves as a `TranslationEnv` seeded with `seed + i`, and takes the same arguments.

    With autoreset disabled, a finished row idles until it is reset: it ignores its action,
    pays 0, is not `terminated` again and costs no reward call.

    The rows share one reward, with its noise and its history. A seeded reset calls the reward's
    `reset`, and the start of any episode its `settle`. With `manage_reward=False` the caller
    does both, and can so have several batches paid against the same history.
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
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self.dataset = Dataset(
            task,
            pair=pair,
            split=split,
            tokenizer=tokenizer,
            max_length=max_length,
            bleu_tokenize=bleu_tokenize,
        )
        self.tokenizer = self.dataset.tokenizer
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
        self.single_observation_space = self._episodes.observation_space
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._generators = [np.random.default_rng() for _ in range(num_envs)]
        self._was_reset = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """Start every row, or those in `options["reset_mask"]`.

        `options["index"]` gives each row its sentence, or all rows the same one.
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
        return tuple(self._episodes.render(self.render_mode)) if self.render_mode else None

    def action_masks(self) -> BoolArray:
        """(B, V) False for padding and the start token."""
        return np.tile(self._episodes.action_mask, (self.num_envs, 1))

    def expecting(
        self, indices: IntArray, actions: IntArray, lengths: IntArray
    ) -> AbstractContextManager[None]:
        """Announce R episodes, so that a batched reward scores them all in one call.

        `actions` is (R, T), and the others (R,). The block pays what it would pay without this.
        """
        return self._episodes.expecting(indices, actions, lengths)

    def save_state(self) -> EpisodeState:
        """A snapshot for tree search. `state.select(rows)` reorders or repeats its rows."""
        return self._episodes.save()

    def restore_state(self, state: EpisodeState) -> Observation:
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
