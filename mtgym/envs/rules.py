"""What every environment's episodes share, for a batch of rows: sentences, pay and the count."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mtgym.data import Dataset, printable
from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.envs.frames import draw_frame
from mtgym.envs.meter import Meter
from mtgym.errors import MtgymError
from mtgym.metrics.base import FloatArray
from mtgym.rewards.base import Feedback, needs_references
from mtgym.rewards.reward_names import RewardLike, make_reward
from mtgym.rewards.shaping import Shaping, Step, checked_bonus, checked_potential
from mtgym.rewards.shaping_names import ShapingLike, make_shaping
from mtgym.scoring import segmentation_for

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Entries = dict[str, Any]
"""Part of `info`: for each key an array or a list with a value for each row, or more entries."""

PART_PREFIX = "score/"
"""Starts the key of each part of a reward, in `info` and in a run's log."""


@dataclass(frozen=True)
class Outcome:
    """What one step paid, and how the episodes that it ended turned out."""

    rewards: FloatArray  # (B,)
    ended: IntArray  # (E,) rows
    endings: Entries


class Rules(ABC):
    """The episodes of B rows. A subclass is one problem: what an action does, and what is seen.

    It sets the two spaces, and defines `begin`, `act`, `written` and `observe`. The classes of
    `shells.py` make it a single or a vector environment.

    Args:
        manage_reward: Whether to call the reward's `reset` and `settle`, or leave it to the caller.
    """

    action_space: spaces.Discrete
    observation_space: spaces.Space[Any]
    statistic_names: tuple[str, ...] = ()
    """The keys of the `statistics` that `conclude` returns."""

    def __init__(
        self,
        dataset: Dataset,
        rows: int,
        *,
        reward: RewardLike = "bleu",
        shaping: ShapingLike = None,
        meter: Meter | None = None,
        manage_reward: bool = True,
        show_references: bool = True,
    ) -> None:
        self.dataset, self.meter = dataset, meter or Meter()
        self._manage_reward, self._show_references = manage_reward, show_references
        self.reward = make_reward(reward)
        self.shaping = make_shaping(shaping, self.reward)
        if needs_references(self.reward) or (self.shaping and self.shaping.needs_references):
            dataset.corpus.require_references(
                "The reward" if needs_references(self.reward) else "The shaping",
                "Choose one that needs none, such as similarity(MODEL, against=source).",
            )
        segmentation = segmentation_for(dataset.task.pair, dataset.bleu_tokenize)
        self._segmentation = segmentation.fitted(dataset.corpus.references)
        self._adapt_rewards()
        self.index = np.zeros(rows, np.int64)  # of each row's sentence
        self.steps = np.zeros(rows, np.int64)
        self.potential = np.zeros(rows)
        self.finished = np.ones(rows, np.bool_)
        self._uncounted = np.zeros(rows, np.bool_)  # has taken a step, and has not ended

    @abstractmethod
    def begin(self, rows: IntArray, indices: IntArray) -> None:
        """Set these rows to the start of these sentences."""

    @abstractmethod
    def act(self, rows: IntArray, actions: IntArray) -> BoolArray:
        """Take an action in each of these rows, and return whether it ended the episode.

        `steps` already counts this action.
        """

    @abstractmethod
    def written(self, rows: IntArray) -> list[str]:
        """Return the text that each of these rows has written so far."""

    @abstractmethod
    def observe(self) -> Any:
        """Return the observations of all rows, in arrays that no later call changes."""

    def progress(self, rows: IntArray) -> Entries:
        """Return the numbers that every `info` of these rows holds."""
        return {}

    def conclude(self, rows: IntArray) -> tuple[FloatArray | float, Entries]:
        """Return what these rows, just ended, earn besides the reward, and their further `info`."""
        return 0.0, {}

    def describe(self, row: int) -> list[str]:
        """Return the lines of a row's frame, without the references."""
        (text,) = self.written(np.array([row]))
        return [
            f"source:     {self.dataset.corpus.sources[self.index[row]]}",
            f"hypothesis: {text}",
        ]

    @property
    def drawable(self) -> IntArray:
        """The indices of the sentences that random draws choose from."""
        return self.dataset.drawable

    def seed(self, seed: int | None) -> None:
        if seed is not None and self._manage_reward:
            self.reward.reset(seed)

    def draw(self, generator: np.random.Generator) -> int:
        return int(self.drawable[generator.integers(len(self.drawable))])

    def start(self, rows: IntArray, indices: IntArray) -> Entries:
        """Start an episode in each of these rows, and return their opening `info`."""
        corpus = self.dataset.corpus
        if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= len(corpus))).any():
            raise MtgymError(
                f"An index must be an integer from 0 to {len(corpus) - 1}, got {indices}."
            )
        too_long = indices[self.dataset.source_lengths[indices] > self.dataset.source_width]
        if len(too_long):
            raise MtgymError(
                f"{corpus.origin}, index {too_long[0]}: dropped from training, "
                f"because its source is longer than {MAX_TRAINING_TOKENS} tokens."
            )
        self.begin(rows, indices)
        self._adapt_rewards()  # an environment of another language may share them
        if self._manage_reward:
            self.reward.settle()
        self.give_up(rows)
        self.index[rows], self.finished[rows] = indices, False
        self.steps[rows] = self.potential[rows] = 0
        chosen = indices.tolist()
        opening: Entries = {
            "index": self.index[rows],
            "source": [corpus.sources[i] for i in chosen],
        }
        if corpus.columns:
            opening["columns"] = {
                name: [values[i] for i in chosen] for name, values in corpus.columns.items()
            }
        return opening

    def give_up(self, rows: IntArray | slice) -> None:
        """End these rows unpaid. An episode that has taken a step still counts."""
        self.meter.add(int(np.count_nonzero(self._uncounted[rows])), 0)
        self._uncounted[rows], self.finished[rows] = False, True

    def advance(self, actions: NDArray[Any]) -> Outcome:
        """Take one action in each unfinished row. The other rows' actions are ignored."""
        rows, shaping = np.flatnonzero(~self.finished), self.shaping
        taken = actions[rows]
        self._check_actions(taken)
        before = self.written(rows) if shaping and shaping.has_bonus else []
        self.steps[rows] += 1
        ends = self.act(rows, taken) if len(rows) else np.zeros(0, np.bool_)
        ended, going = rows[ends], rows[~ends]
        self.finished[ended], self._uncounted[rows] = True, ~ends
        self.meter.add(0, len(going) if shaping else 0)

        rewards = np.zeros(len(actions))
        endings: Entries = {}
        if len(ended):
            sources, references = self.sentences(self.index[ended])
            hypotheses, feedback = self._judge(ended, sources, references)
            self.meter.add_translations(sources, hypotheses, references)
            own_pay, further = self.conclude(ended)
            rewards[ended] = feedback.scores + own_pay - self.potential[ended]
            endings = {
                "index": self.index[ended],
                "hypothesis": hypotheses,
                **({"references": references} if self._show_references else {}),
                "score": feedback.scores,
                **{PART_PREFIX + name: values for name, values in feedback.parts.items()},
                **further,
            }
        if shaping and shaping.has_potential:
            potential = self._potential(shaping, going)
            rewards[going] = shaping.gamma * potential - self.potential[going]
            self.potential[going] = potential
        if shaping and shaping.has_bonus:
            rewards[rows] += checked_bonus(shaping, self._last_steps(rows, taken, before))
        return Outcome(rewards, ended, endings)

    def sentences(self, indices: IntArray) -> tuple[list[str], list[tuple[str, ...]]]:
        """Return the sources and the references with these indices."""
        corpus, chosen = self.dataset.corpus, indices.tolist()
        return [corpus.sources[i] for i in chosen], [corpus.references[i] for i in chosen]

    def render(self, mode: str) -> list[Any]:
        """Return a frame for each row. References show only once the episode is over."""
        frames = []
        for row, references in enumerate(self.sentences(self.index)[1]):
            shown = references if self.finished[row] and self._show_references else ()
            lines = [*self.describe(row), *(f"reference:  {each}" for each in shown)]
            frames.append("".join(printable(line) + "\n" for line in lines))
        return list(map(draw_frame, frames)) if mode == "rgb_array" else frames

    def _judge(
        self, rows: IntArray, sources: list[str], references: list[tuple[str, ...]]
    ) -> tuple[list[str], Feedback]:
        hypotheses = self.written(rows)
        return hypotheses, self.reward.feedback(sources, hypotheses, references)

    def _potential(self, shaping: Shaping, rows: IntArray) -> FloatArray:
        sources, references = self.sentences(self.index[rows])
        return checked_potential(shaping, sources, self.written(rows), references)

    def _last_steps(self, rows: IntArray, actions: IntArray, before: Sequence[str]) -> list[Step]:
        sources, references = self.sentences(self.index[rows])
        numbers = (each.tolist() for each in (actions, self.steps[rows] - 1, self.finished[rows]))
        return list(map(Step, sources, before, self.written(rows), references, *numbers))

    def _adapt_rewards(self) -> None:
        self.reward.adapt_to(self._segmentation)
        if self.shaping:
            self.shaping.adapt_to(self._segmentation)

    def _check_actions(self, actions: NDArray[Any]) -> None:
        size = self.action_space.n
        if actions.dtype.kind not in "iu":
            raise MtgymError(f"Actions must be integers, got {actions.dtype}.")
        outside = actions[(actions < 0) | (actions >= size)]
        if len(outside):
            raise MtgymError(f"An action must be from 0 to {size - 1}, got {outside[0]}.")
