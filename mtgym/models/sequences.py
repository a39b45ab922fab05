"""A padded batch of token sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional


def to_device(values: ArrayLike, device: torch.device | str) -> Tensor:
    """Copy from the host without waiting for the device to finish its work."""
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)


@dataclass(frozen=True, eq=False)
class Sequences:
    """A batch of B token sequences, padded to the length T.

    Use `lengths` or `mask` to find the padding. The value of a token does not tell, since any id
    can be an action.
    """

    tokens: Tensor
    """(B, T) token ids, 0 past each row's length."""
    lengths: Tensor
    """(B,) the number of tokens in each row."""
    observed: Tensor | None = None
    """(B, T, F) what was observed before each token, if the environment decided that."""

    @classmethod
    def from_lists(
        cls, rows: Sequence[Sequence[int]], device: torch.device | str = "cpu"
    ) -> "Sequences":
        """Pad lists of token ids into a batch."""
        lengths = [len(row) for row in rows]
        tokens = np.zeros((len(rows), max(lengths, default=0)), np.int64)
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row
        return cls(to_device(tokens, device), to_device(np.array(lengths, np.int64), device))

    @classmethod
    def concatenate(cls, parts: Sequence["Sequences"]) -> "Sequences":
        """Join the rows of several batches into one, padded to the widest."""
        width = max(part.tokens.shape[1] for part in parts)
        tokens = [functional.pad(part.tokens, (0, width - part.tokens.shape[1])) for part in parts]
        seen = [part.observed for part in parts if part.observed is not None]
        seen = [functional.pad(each, (0, 0, 0, width - each.shape[1])) for each in seen]
        observed = torch.cat(seen) if len(seen) == len(parts) else None
        return cls(torch.cat(tokens), torch.cat([part.lengths for part in parts]), observed)

    def __len__(self) -> int:
        return len(self.lengths)

    def tolist(self) -> list[list[int]]:
        """Return each row's token ids, without padding."""
        rows = zip(self.tokens.tolist(), self.lengths.tolist(), strict=True)
        return [tokens[:length] for tokens, length in rows]

    def select(self, rows: Tensor | slice) -> "Sequences":
        """Return these rows, padded only to the longest of them."""
        lengths = self.lengths[rows]
        steps = slice(int(lengths.max()) if len(lengths) else 0)
        observed = None if self.observed is None else self.observed[rows, steps]
        return Sequences(self.tokens[rows, steps], lengths, observed)

    @cached_property
    def mask(self) -> Tensor:
        """(B, T) True at real tokens."""
        return torch.arange(self.tokens.shape[1], device=self.tokens.device) < self.lengths[:, None]

    @cached_property
    def _real(self) -> Tensor:
        return self.mask.flatten().nonzero()[:, 0]

    def pack(self, padded: Tensor) -> Tensor:
        """Drop the padding: (B, T, ...) to (N, ...) for the N real positions, row after row."""
        return padded.flatten(0, 1).index_select(0, self._real)

    def unpack(self, packed: Tensor) -> Tensor:
        """Reverse `pack`: (N, ...) to (B, T, ...), with zeros for padding."""
        flat = packed.new_zeros(self.tokens.numel(), *packed.shape[1:])
        return flat.index_copy_(0, self._real, packed).unflatten(0, self.tokens.shape)
