"""Running a frozen Transformer for rows that are at different positions.

A `Scorer`'s state has one position for all rows, which autoreset and reading both break. Here each
row owns a block of slots for keys and values, and any subset of the rows can advance.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mtgym.envs.rules import IntArray
from mtgym.models import Transformer
from mtgym.models.fast.simd import Array
from mtgym.models.frozen_layer import FrozenLayer, Visible, frozen
from mtgym.models.predictions import top


class Stepper:
    """The source that each of B rows has read, and the tokens that it has written.

    Args:
        width: The most tokens on either side of a row, the end token included.
    """

    def __init__(self, model: Transformer, rows: int, width: int) -> None:
        self._model, self._width, size = model, width, model.hidden_size
        self._masked = np.flatnonzero(~model.tokenizer.action_mask())
        self._waves = model._waves(width).numpy()
        self._encoder = [FrozenLayer(layer) for layer in model.encoder]
        self._encoder_norm = frozen(model.encoder_norm)
        self._projections = [frozen(each) for each in model.source_keys_values]
        *self._decoder, self._decoder_norm, self._output = model._frozen_decoder()
        self._source_keys, self._memory, self._target_keys = (
            np.empty((len(layers), rows * width, 2 * size), np.float32)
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

    def feed(self, rows: IntArray, pieces: Sequence[Sequence[int]]) -> None:
        """Encode further source tokens. A model that also looks right needs all of them at once."""
        if len(rows) == 0:
            return
        model, counts = self._model, np.array([len(each) for each in pieces])
        owners = rows.repeat(counts)
        self.read[rows] += counts
        positions = self.read[owners] - counts.cumsum().repeat(counts) + np.arange(len(owners))
        visible = self._first(owners, positions + 1 if model.looks_left_only else self.read[owners])
        slots = owners * self._width + positions
        x = self._embed(model.source_embedding, np.fromiter(chain(*pieces), np.int64), positions)
        for layer, keys in zip(self._encoder, self._source_keys, strict=True):
            layer(x, keys, slots, visible)
        x = self._encoder_norm(x)
        for project, memory in zip(self._projections, self._memory, strict=True):
            memory[slots] = project(x)

    def likeliest(self, rows: IntArray, k: int) -> tuple[IntArray, NDArray[np.float32], Tensor]:
        """Return the (R, k) likeliest next tokens, their probabilities, and (R, H) hidden states.

        Call it before each `write`. Later tokens see this position as the latest call left it.
        """
        model, positions = self._model, self.written[rows]
        past, source = self._first(rows, positions + 1), self._first(rows, self.read[rows])
        slots = rows * self._width + positions
        x = self._embed(model.target_embedding, self.tokens[rows, positions], positions)
        for layer, keys, memory in zip(self._decoder, self._target_keys, self._memory, strict=True):
            layer(x, keys, slots, past, memory, source)
        hidden = self._decoder_norm(x)
        p = torch.from_numpy(self._output(hidden)).softmax(dim=-1)
        p.numpy()[:, self._masked] = -1
        highest, best = top(p, k)
        return best.numpy(), highest.numpy(), torch.tensor(hidden)

    def write(self, rows: IntArray, tokens: IntArray) -> None:
        self.written[rows] += 1
        self.tokens[rows, self.written[rows]] = tokens

    def text(self, row: int) -> str:
        """What a row has written."""
        return self._model.tokenizer.decode(self.tokens[row, 1 : self.written[row] + 1].tolist())

    def _embed(self, embedding: nn.Embedding, tokens: IntArray, positions: IntArray) -> Array:
        vectors = embedding.weight.detach().numpy()[tokens]
        return vectors * vectors.shape[1] ** 0.5 + self._waves[positions]

    def _first(self, rows: IntArray, counts: IntArray) -> Visible:
        return rows[:, None] * self._width + np.arange(self._width), counts
