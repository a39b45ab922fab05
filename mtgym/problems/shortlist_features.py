"""The log-linear features of a few candidate tokens, for rows that are at different positions.

`LogLinear` defines them. It scores the whole vocabulary, and all rows at one position.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from mtgym.data import Dataset
from mtgym.envs.rules import IntArray
from mtgym.models import Decoder
from mtgym.problems.stepper import Stepper
from mtgym.search import LogLinear
from mtgym.search.log_linear.lexicon import FLOOR
from mtgym.search.log_linear.ngram_model import Trigrams

FEATURES = ("LogProb", "Length", "LexForward", "LexBackward", "Ngram", "Repetition")


class CandidateFeatures:
    """Feature models learned from `dataset`, as `mert` learns them, and B rows' coverage."""

    def __init__(self, decoder: Decoder, dataset: Dataset, rows: int, width: int) -> None:
        models, self._tokenizer = LogLinear.estimate(decoder, dataset).describe(), decoder.tokenizer
        self._trigrams = Trigrams(**models["trigrams"])
        self._lexicon = {name: table.numpy() for name, table in models["lexicon"].items()}
        self._sources = np.zeros((rows, width), np.int64)
        self._lengths = np.zeros(rows, np.int64)
        self._covered = np.ones((rows, width), np.float32)

    def start(self, row: int, source: list[int]) -> None:
        self._sources[row, : len(source)], self._lengths[row] = source, len(source)
        self._covered[row] = FLOOR + self._lexicon["backward_null"][self._sources[row]]

    def write(self, rows: IntArray, tokens: IntArray) -> None:
        backward = self._links(rows, tokens[:, None])[1][:, 0]
        self._covered[rows, : backward.shape[1]] += backward

    def of(
        self, stepper: Stepper, rows: IntArray, candidates: IntArray, log_probs: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """Return (R, k, 6) what each of the (R, k) candidates would add to each feature."""
        is_word = ~self._tokenizer.end_mask[candidates]
        lengths, written = self._lengths[rows, None], stepper.written[rows, None]
        forward, backward = self._links(rows, candidates)
        explained = self._lexicon["forward_null"][candidates] + forward.sum(axis=-1)
        gains = np.log1p(backward / self._covered[rows, None, : backward.shape[-1]]).sum(axis=-1)
        dilution = lengths * np.log((written + 1) / (written + 2))

        past = stepper.tokens[rows, : written.max() + 1]
        before, last = np.take_along_axis(past, (written - [1, 0]).clip(0), axis=1).T
        contexts = torch.from_numpy(before * self._tokenizer.vocab_size + last)
        fluency = np.take_along_axis(self._trigrams.next_word(contexts).numpy(), candidates, axis=1)
        past = np.where(np.arange(past.shape[1]) <= written, past, -1)
        values = (
            log_probs,
            is_word,
            is_word * np.log(FLOOR + explained / (lengths + 1)),
            is_word * (gains + dilution),
            np.log(fluency),
            (past[:, None] == candidates[..., None]).any(axis=-1),
        )
        return np.stack(values, axis=-1)

    def _links(self, rows: IntArray, candidates: IntArray) -> NDArray[np.float32]:
        """(2, R, k, S) t(candidate | source token) and t(source token | candidate)."""
        lengths = self._lengths[rows, None]
        sources = self._sources[rows, : lengths.max()]
        row, position = np.nonzero(np.arange(sources.shape[1]) < lengths)
        tokens = sources[row, position]
        matches = self._lexicon["words"][tokens][:, None] == candidates[row][..., None]
        at, rank, entry = np.unravel_index(np.flatnonzero(matches), matches.shape)
        links = np.zeros((2, *candidates.shape, sources.shape[1]), np.float32)
        for link, name in zip(links, ("forward", "backward"), strict=True):
            np.add.at(link, (row[at], rank, position[at]), self._lexicon[name][tokens[at], entry])
        return links
