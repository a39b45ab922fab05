"""Running a frozen Transformer for rows that are at different positions.

A `Scorer`'s state has one position for all rows, which autoreset and reading both break. Here each
row owns a block of slots for keys and values, and any subset of the rows can advance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgym.envs.rules import IntArray
from mtgym.models import Sequences, Transformer


@dataclass(frozen=True)
class _Slots:
    """A layer's cache, which puts the keys and values of new tokens in given places."""

    table: Tensor
    places: Tensor

    def extended(self, rows: Tensor) -> Tensor:
        return self.table.index_copy_(0, self.places, rows)


class Stepper:
    """The source that each of B rows has read, and the tokens that it has written.

    Args:
        width: The most tokens on either side of a row, the end token included.
    """

    def __init__(self, model: Transformer, rows: int, width: int) -> None:
        self._model, self._width = model, width
        self._masked = np.flatnonzero(~model.tokenizer.action_mask())
        self._encoder, self._memory, self._decoder = (
            [torch.empty(rows * width, 2 * model.hidden_size) for _ in layers]
            for layers in (model.encoder, model.decoder, model.decoder)
        )
        self.read = np.zeros(rows, np.int64)
        """(B,) the number of source tokens read."""
        self.written = np.zeros(rows, np.int64)
        """(B,) the number of tokens written."""
        self.tokens = np.full((rows, width), model.tokenizer.bos_id, np.int64)
        """(B, T) the start token, and then those written."""

    def clear(self, rows: IntArray) -> None:
        self.read[rows] = self.written[rows] = 0

    @torch.inference_mode()
    def feed(self, rows: IntArray, pieces: Sequence[Sequence[int]]) -> None:
        """Encode further source tokens. A model that also looks right needs all of them at once."""
        if len(rows) == 0:
            return
        model, counts = self._model, np.array([len(each) for each in pieces])
        owners = rows.repeat(counts)
        self.read[rows] += counts
        positions = self.read[owners] - counts.cumsum().repeat(counts) + np.arange(len(owners))
        visible = self._first(owners, positions + 1 if model.looks_left_only else self.read[owners])
        places = torch.from_numpy(owners * self._width + positions)
        tokens = torch.from_numpy(np.fromiter(chain.from_iterable(pieces), np.int64))
        x = model._embed(model.source_embedding, tokens, torch.from_numpy(positions))
        for layer, table in zip(model.encoder, self._encoder, strict=True):
            x = layer(x, visible, cache=_Slots(table, places))
        x = model.encoder_norm(x)
        for project, table in zip(model.source_keys_values, self._memory, strict=True):
            table.index_copy_(0, places, project(x))

    @torch.inference_mode()
    def likeliest(self, rows: IntArray, k: int) -> tuple[IntArray, NDArray[np.float32], Tensor]:
        """Return the (R, k) likeliest next tokens, their probabilities, and (R, H) hidden states.

        Call it before each `write`. Later tokens see this position as the latest call left it.
        """
        model, positions = self._model, self.written[rows]
        past, source = self._first(rows, positions + 1), self._first(rows, self.read[rows])
        places = torch.from_numpy(rows * self._width + positions)
        tokens = torch.from_numpy(self.tokens[rows, positions])
        x = model._embed(model.target_embedding, tokens, torch.from_numpy(positions))
        for layer, memory, table in zip(model.decoder, self._memory, self._decoder, strict=True):
            x = layer(x, past, memory, source, _Slots(table, places))
        hidden = model.decoder_norm(x)
        p = model._logits(hidden).softmax(dim=-1).numpy()
        p[:, self._masked] = -1
        best, each = np.empty((k, len(rows)), np.int64), np.arange(len(rows))
        highest = np.empty(best.shape, np.float32)
        for rank in range(k):  # for a small k, several times as fast as topk
            best[rank] = p.argmax(axis=1)
            highest[rank], p[each, best[rank]] = p[each, best[rank]], -1
        return best.T, highest.T, hidden

    def write(self, rows: IntArray, tokens: IntArray) -> None:
        self.written[rows] += 1
        self.tokens[rows, self.written[rows]] = tokens

    def text(self, row: int) -> str:
        """What a row has written."""
        return self._model.tokenizer.decode(self.tokens[row, 1 : self.written[row] + 1].tolist())

    def _first(self, rows: IntArray, counts: IntArray) -> Sequences:
        """For each row, a list of its first slots."""
        slots = rows[:, None] * self._width + np.arange(counts.max())
        return Sequences(torch.from_numpy(slots), torch.from_numpy(counts))
