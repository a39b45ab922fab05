"""The rules of the plain problem, in which each action writes one token."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mtgym.data import Dataset
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.data.tokenizers.spelling import SpellingTokenizer, decode_rows
from mtgym.envs.rules import BoolArray, IntArray, Rules
from mtgym.errors import MtgymError
from mtgym.metrics import Bleu
from mtgym.metrics.base import FloatArray
from mtgym.rewards.base import Feedback, MetricReward, pay_together
from mtgym.rewards.shaping import PotentialShaping, Shaping

if TYPE_CHECKING:
    from mtgym.rewards.prefix_bleu import PrefixBleu

Observation = dict[str, IntArray]

_DATA_OPTIONS = {"pair", "split", "tokenizer", "max_length", "length_ratio", "bleu_tokenize"}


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


class TranslationRules(Rules):
    def __init__(self, rows: int, task: Any, **shared: Any) -> None:
        data = {name: shared.pop(name) for name in _DATA_OPTIONS & shared.keys()}
        task = DEFAULT_TASK if task is None else task
        dataset = task if isinstance(task, Dataset) else Dataset(task, **data)
        super().__init__(dataset, rows, **shared)
        self._tokenizer = tokenizer = dataset.tokenizer
        source_width = dataset.source_width
        prefix_width = dataset.cap(source_width)
        self.action_space = spaces.Discrete(tokenizer.vocab_size)
        self.observation_space = spaces.Dict(
            source=spaces.Box(0, tokenizer.source_vocab_size - 1, (source_width,), np.int64),
            source_length=spaces.Box(0, source_width, (1,), np.int64),
            prefix=spaces.Box(0, tokenizer.vocab_size - 1, (prefix_width,), np.int64),
            prefix_length=spaces.Box(0, prefix_width, (1,), np.int64),
        )
        self.action_mask = tokenizer.action_mask()
        self._source = np.full((rows, source_width), tokenizer.pad_id, np.int64)
        self._prefix = np.full((rows, prefix_width), tokenizer.pad_id, np.int64)
        # For each (sentence, actions), the places in `_verdicts` that are yet to be paid out.
        self._expected: dict[tuple[int, bytes], deque[int]] = {}
        self._verdicts: tuple[list[str], Feedback]

    def begin(self, rows: IntArray, indices: IntArray) -> None:
        self._source[rows] = self._prefix[rows] = self._tokenizer.pad_id
        for row, index in zip(rows.tolist(), indices.tolist(), strict=True):
            ids = self.dataset.source_ids[index]
            self._source[row, : len(ids)] = ids

    def act(self, rows: IntArray, actions: IntArray) -> BoolArray:
        steps = self.steps[rows]
        self._prefix[rows, steps - 1] = actions
        return self._tokenizer.end_mask[actions] | (steps >= self.dataset.caps[self.index[rows]])

    def written(self, rows: IntArray) -> list[str]:
        return decode_rows(self._tokenizer, *self._prefixes(rows))

    def observe(self) -> Observation:
        return {
            "source": self._source.copy(),
            "source_length": self.dataset.source_lengths[self.index, None],
            "prefix": self._prefix.copy(),
            "prefix_length": self.steps[:, None].copy(),
        }

    @contextmanager
    def expecting(self, indices: IntArray, actions: IntArray, lengths: IntArray) -> Iterator[None]:
        """Score these episodes in one call now, and pay them from memory within the block."""
        hypotheses = decode_rows(self._tokenizer, actions, lengths)
        sources, references = self.sentences(indices)
        ending = np.lexsort((lengths, np.arange(len(lengths)) // len(self.index)))
        feedback = pay_together(self.reward, sources, hypotheses, references, ending)
        keys = _keys(indices, actions, lengths)
        self._verdicts, self._expected = (hypotheses, feedback), defaultdict(deque)
        for place, key in enumerate(keys):
            self._expected[key].append(place)
        try:
            yield
        finally:
            self._expected = {}

    def save(self) -> EpisodeState:
        state = self.index, self._source, self._prefix, self.steps, self.potential, self.finished
        return EpisodeState(*state).select(np.arange(len(self.index)))

    def restore(self, state: EpisodeState) -> None:
        if state.prefix.shape != self._prefix.shape:
            raise MtgymError(
                f"The state holds prefixes of shape {state.prefix.shape}, and this environment "
                f"{self._prefix.shape}. Use state.select(rows) to match the number of rows."
            )
        self.give_up(slice(None))
        arrays = (array.copy() for array in vars(state).values())
        self.index, self._source, self._prefix, self.steps, self.potential, self.finished = arrays

    def _judge(
        self, rows: IntArray, sources: list[str], references: list[tuple[str, ...]]
    ) -> tuple[list[str], Feedback]:
        if self._expected:
            waiting = [
                self._expected[key] for key in _keys(self.index[rows], *self._prefixes(rows))
            ]
            places = [each.popleft() for each in waiting if each]
            if len(places) == len(rows):
                hypotheses, feedback = self._verdicts
                return [hypotheses[place] for place in places], feedback.select(places)
        return super()._judge(rows, sources, references)

    def _potential(self, shaping: Shaping, rows: IntArray) -> FloatArray:
        if self._prefix_bleu:
            return self._prefix_bleu.score(self.index[rows], *self._prefixes(rows))
        return super()._potential(shaping, rows)

    @cached_property
    def _prefix_bleu(self) -> "PrefixBleu | None":
        """A fast form of the BLEU potential, or None if any part is replaced or subclassed."""
        if not (
            type(self.shaping) is PotentialShaping
            and type(reward := self.shaping.reward) is MetricReward
            and type(bleu := reward.metric) is Bleu
            and bleu._counts_text_unchanged
            and isinstance(self._tokenizer, SpellingTokenizer)
        ):
            return None
        from mtgym.rewards.prefix_bleu import PrefixBleu  # imports numba

        return PrefixBleu(reward, bleu, self._tokenizer, self.dataset.corpus)

    def _prefixes(self, rows: IntArray) -> tuple[IntArray, IntArray]:
        lengths = self.steps[rows]
        return self._prefix[rows, : lengths.max(initial=1)], lengths


def _keys(indices: IntArray, actions: IntArray, lengths: IntArray) -> list[tuple[int, bytes]]:
    rows = zip(indices.tolist(), actions.astype(np.int64), lengths.tolist(), strict=True)
    return [(index, row[:length].tobytes()) for index, row, length in rows]
