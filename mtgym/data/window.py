"""A fixed-size view of a state, which the flat observations and the small network share."""

import numpy as np
from numpy.typing import NDArray

from mtgym.data.tokenizers.tokenizer import Tokenizer
from mtgym.errors import require

_Ids = NDArray[np.int64]

MAX_SLOTS = 1_024


class Window:
    """With t words written: the source words t − radius to t + radius, then the last words written.

    Each slot has a feature for each id of its side. Before a sentence stands the start token, and
    after the source the end token.
    """

    def __init__(self, tokenizer: Tokenizer, radius: int, history: int) -> None:
        for name, value in (("radius", radius), ("history", history)):
            require(
                isinstance(value, int | np.integer) and 0 <= value <= MAX_SLOTS,
                f"{name} must be a whole number from 0 to {MAX_SLOTS:,}, got {value!r}.",
            )
        self.radius, self.history = radius, history
        self._start, self._end = tokenizer.bos_id, tokenizer.eos_id
        self._around, self._behind = np.arange(-radius, radius + 1), np.arange(-history, 0)
        sizes = [tokenizer.source_vocab_size] * len(self._around) + [tokenizer.vocab_size] * history
        self._offsets = np.cumsum([0, *sizes[:-1]])
        self.size = sum(sizes)
        """The number of features."""

    def features(self, source: _Ids, source_length: _Ids, prefix: _Ids, written: _Ids) -> _Ids:
        """(N, slots) each slot's active feature, from padded ids and their (N, 1) lengths."""
        around = self._read(source, written + self._around, source_length)
        behind = self._read(prefix, written + self._behind, written)
        return np.concatenate([around, behind], axis=1) + self._offsets

    def _read(self, ids: _Ids, places: _Ids, length: _Ids) -> _Ids:
        found = np.where(places < 0, self._start, self._end)
        rows, slots = np.nonzero((places >= 0) & (places < length))
        found[rows, slots] = ids[rows, places[rows, slots]]
        return found
