"""The rules of the game, for a batch of rows. Both environments are thin shells over this."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from mtgym.data import Dataset, printable
from mtgym.data.dataset import MAX_TRAINING_TOKENS, length_cap
from mtgym.data.spelling import SpellingTokenizer, decode_rows
from mtgym.envs.frames import draw_frame
from mtgym.envs.meter import Meter
from mtgym.errors import MtgymError
from mtgym.metrics import Bleu
from mtgym.metrics.base import FloatArray
from mtgym.rewards.base import MetricReward, needs_references, walk
from mtgym.rewards.reward_names import RewardLike, make_reward
from mtgym.rewards.shaping import PotentialShaping, Shaping, Step, checked_bonus, checked_potential
from mtgym.rewards.shaping_names import ShapingLike, make_shaping
from mtgym.rewards.user_rewards import BatchReward
from mtgym.scoring import segmentation_for

if TYPE_CHECKING:
    from mtgym.rewards.prefix_bleu import PrefixBleu

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Observation = dict[str, IntArray]
Texts = tuple[list[str], list[str], list[tuple[str, ...]]]

PART_PREFIX = "score/"
"""Starts the key of each part of a reward, in `info` and in a run's log."""


@dataclass(frozen=True)
class EpisodeState:
    """A snapshot of an environment's B episodes, from `save_state`.

    It does not include the reward's state or the generator that draws later sentences.
    """

    index: IntArray
    """(B,) each source's index in the dataset."""
    source: IntArray
    """(B, S) the padded source token ids."""
    prefix: IntArray
    """(B, T) the padded actions taken so far."""
    prefix_length: IntArray
    """(B,) the number of actions taken so far."""
    potential: FloatArray
    """(B,) the shaping potential Φ of each prefix, or 0 without one."""
    finished: BoolArray
    """(B,) True where no episode is under way."""

    def select(self, rows: ArrayLike) -> "EpisodeState":
        """Return a copy of these rows. Repeat a row to branch from it."""
        return EpisodeState(**{name: array[np.asarray(rows)] for name, array in vars(self).items()})


@dataclass(frozen=True)
class Outcome:
    """What one step paid, and how the episodes that it ended turned out."""

    rewards: FloatArray  # (B,)
    ended: IntArray  # (E,) rows
    endings: dict[str, Any]
    """The closing `info`: for each key, one value for each ended row."""


class EpisodeRules:
    def __init__(
        self,
        dataset: Dataset,
        rows: int,
        reward: RewardLike,
        shaping: ShapingLike,
        meter: Meter,
        *,
        manage_reward: bool = True,
        show_references: bool = True,
    ) -> None:
        self._meter, self._manage_reward = meter, manage_reward
        self._show_references = show_references
        self._uncounted = np.zeros(rows, np.bool_)  # has taken a step, and has not ended
        self.dataset = dataset
        self.tokenizer = tokenizer = dataset.tokenizer
        self.reward = make_reward(reward)
        self.shaping = make_shaping(shaping, self.reward)
        if needs_references(self.reward) or (self.shaping and self.shaping.needs_references):
            dataset.corpus.require_references(
                "The reward" if needs_references(self.reward) else "The shaping",
                "Choose one that needs none, such as similarity(MODEL, against=source).",
            )
        self._segmentation = segmentation_for(dataset.task.pair, dataset.bleu_tokenize)
        self._adapt_rewards()
        self.action_mask = tokenizer.action_mask()

        source_width = dataset.source_width
        prefix_width = length_cap(source_width, dataset.max_length)
        self.action_space = spaces.Discrete(tokenizer.vocab_size)
        self.observation_space: spaces.Space[Any] = spaces.Dict(
            source=spaces.Box(0, tokenizer.source_vocab_size - 1, (source_width,), np.int64),
            source_length=spaces.Box(0, source_width, (1,), np.int64),
            prefix=spaces.Box(0, tokenizer.vocab_size - 1, (prefix_width,), np.int64),
            prefix_length=spaces.Box(0, prefix_width, (1,), np.int64),
        )
        self.state = EpisodeState(
            index=np.zeros(rows, np.int64),
            source=np.full((rows, source_width), tokenizer.pad_id, np.int64),
            prefix=np.full((rows, prefix_width), tokenizer.pad_id, np.int64),
            prefix_length=np.zeros(rows, np.int64),
            potential=np.zeros(rows),
            finished=np.ones(rows, np.bool_),
        )

    def _adapt_rewards(self) -> None:
        self.reward.adapt_to(self._segmentation)
        if self.shaping:
            self.shaping.adapt_to(self._segmentation)

    def seed(self, seed: int | None) -> None:
        if seed is not None and self._manage_reward:
            self.reward.reset(seed)

    def draw(self, generator: np.random.Generator) -> int:
        drawable = self.dataset.drawable
        return int(drawable[generator.integers(len(drawable))])

    def start(self, rows: IntArray, indices: IntArray) -> None:
        self._check_indices(indices)
        self._adapt_rewards()  # an environment of another language may share them
        if self._manage_reward:
            self.reward.settle()
        self.give_up(rows)
        state = self.state
        state.index[rows] = indices
        state.source[rows] = state.prefix[rows] = self.tokenizer.pad_id
        for row, index in zip(rows.tolist(), indices.tolist(), strict=True):
            ids = self.dataset.source_ids[index]
            state.source[row, : len(ids)] = ids
        state.prefix_length[rows] = 0
        state.potential[rows] = 0.0
        state.finished[rows] = False

    def give_up(self, rows: IntArray | slice) -> None:
        """End these rows unpaid. An episode that has taken a step still counts."""
        if under_way := np.count_nonzero(self._uncounted[rows]):
            self._uncounted[rows] = False
            self._meter.add(int(under_way), 0)
        self.state.finished[rows] = True

    def advance(self, actions: NDArray[Any]) -> Outcome:
        """Take one action in each unfinished row. The other rows' actions are ignored."""
        state = self.state
        rows = np.flatnonzero(~state.finished)
        taken = actions[rows]
        self._check_actions(taken)
        state.prefix[rows, state.prefix_length[rows]] = taken
        state.prefix_length[rows] += 1
        at_cap = state.prefix_length[rows] >= self.dataset.caps[state.index[rows]]
        ends = self.tokenizer.end_mask[taken] | at_cap
        ended, going = rows[ends], rows[~ends]
        state.finished[ended] = True
        self._uncounted[rows] = ~ends
        self._meter.add(len(ended), len(rows if self.shaping else ended))

        rewards = np.zeros(len(actions))
        endings: dict[str, Any] = {}
        if len(ended):
            sources, hypotheses, references = self.texts(ended)
            feedback = self.reward.feedback(sources, hypotheses, references)
            rewards[ended] = feedback.scores - state.potential[ended]
            endings = {
                "index": state.index[ended],
                "hypothesis": hypotheses,
                **({"references": references} if self._show_references else {}),
                "score": feedback.scores,
                **{PART_PREFIX + name: values for name, values in feedback.parts.items()},
            }
        if self.shaping:
            self._shape(self.shaping, rewards, rows, going)
        return Outcome(rewards, ended, endings)

    def _shape(
        self, shaping: Shaping, rewards: FloatArray, rows: IntArray, going: IntArray
    ) -> None:
        if shaping.has_potential:
            potential = self._potential(shaping, going)
            rewards[going] = shaping.gamma * potential - self.state.potential[going]
            self.state.potential[going] = potential
        if shaping.has_bonus:
            rewards[rows] += checked_bonus(shaping, [self._last_step(row) for row in rows.tolist()])

    def _potential(self, shaping: Shaping, rows: IntArray) -> FloatArray:
        if self._prefix_bleu:
            return self._prefix_bleu.score(*self._prefixes(rows))
        return checked_potential(shaping, *self.texts(rows))

    @cached_property
    def _prefix_bleu(self) -> "PrefixBleu | None":
        """The short way to the usual potential. The types are exact: a subclass may differ."""
        if not (
            type(self.shaping) is PotentialShaping
            and type(reward := self.shaping.reward) is MetricReward
            and type(bleu := reward.metric) is Bleu
            and bleu._counts_text_unchanged
            and isinstance(self.tokenizer, SpellingTokenizer)
        ):
            return None
        from mtgym.rewards.prefix_bleu import PrefixBleu  # imports numba

        return PrefixBleu(reward, bleu, self.tokenizer, self.dataset.corpus)

    def _last_step(self, row: int) -> Step:
        state, corpus, decode = self.state, self.dataset.corpus, self.tokenizer.decode
        actions, index = state.prefix[row, : state.prefix_length[row]].tolist(), state.index[row]
        return Step(
            source=corpus.sources[index],
            before=decode(actions[:-1]),
            after=decode(actions),
            references=corpus.references[index],
            action=actions[-1],
            position=len(actions) - 1,
            is_last=bool(state.finished[row]),
        )

    @contextmanager
    def expecting(self, indices: IntArray, actions: IntArray, lengths: IntArray) -> Iterator[None]:
        batched = [each for each in walk(self.reward) if isinstance(each, BatchReward)]
        with ExitStack() as stack:
            for reward in dict.fromkeys(batched):
                stack.enter_context(reward.scored_ahead(*self._texts(indices, actions, lengths)))
            yield

    def texts(self, rows: IntArray) -> Texts:
        """These rows' sources, the text written so far, and their references."""
        return self._texts(*self._prefixes(rows))

    def _prefixes(self, rows: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        state = self.state
        lengths = state.prefix_length[rows]
        return state.index[rows], state.prefix[rows, : lengths.max(initial=1)], lengths

    def _texts(self, sentences: IntArray, actions: IntArray, lengths: IntArray) -> Texts:
        corpus, indices = self.dataset.corpus, sentences.tolist()
        return (
            [corpus.sources[index] for index in indices],
            decode_rows(self.tokenizer, actions, lengths),
            [corpus.references[index] for index in indices],
        )

    def observe(self) -> Observation:
        state = self.state
        return {
            "source": state.source.copy(),
            "source_length": self.dataset.source_lengths[state.index, None],
            "prefix": state.prefix.copy(),
            "prefix_length": state.prefix_length[:, None].copy(),
        }

    def render(self, mode: str) -> list[Any]:
        """A frame for each row. References show only once the episode is over."""
        frames = []
        texts = self.texts(np.arange(len(self.state.index)))
        revealed = self.state.finished & self._show_references
        for shown, source, text, references in zip(revealed, *texts, strict=True):
            lines = [f"source:     {source}", f"hypothesis: {text}"]
            lines += [f"reference:  {reference}" for reference in references if shown]
            frames.append("".join(printable(line) + "\n" for line in lines))
        return list(map(draw_frame, frames)) if mode == "rgb_array" else frames

    def save(self) -> EpisodeState:
        return self.state.select(np.arange(len(self.state.index)))

    def restore(self, state: EpisodeState) -> None:
        if state.prefix.shape != self.state.prefix.shape:
            raise MtgymError(
                f"The state holds prefixes of shape {state.prefix.shape}, and this environment "
                f"{self.state.prefix.shape}. Use state.select(rows) to match the number of rows."
            )
        self.give_up(slice(None))
        self.state = state.select(np.arange(len(state.index)))

    def _check_indices(self, indices: IntArray) -> None:
        size = len(self.dataset)
        if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= size)).any():
            raise MtgymError(f"An index must be an integer from 0 to {size - 1}, got {indices}.")
        too_long = indices[self.dataset.source_lengths[indices] > self.state.source.shape[1]]
        if len(too_long):
            raise MtgymError(
                f"{self.dataset.corpus.origin}, index {too_long[0]}: dropped from training, "
                f"because its source is longer than {MAX_TRAINING_TOKENS} tokens."
            )

    def _check_actions(self, actions: NDArray[Any]) -> None:
        size = self.tokenizer.vocab_size
        if actions.dtype.kind not in "iu":
            raise MtgymError(f"Actions must be integers, got {actions.dtype}.")
        outside = actions[(actions < 0) | (actions >= size)]
        if len(outside):
            raise MtgymError(f"An action must be from 0 to {size - 1}, got {outside[0]}.")
