"""Packing token sequences into a few rows, so that a shared beginning is computed once."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor

from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# Attention costs the square of a row's length, and padding costs the rest of the model.
_ROW_LENGTH = 128


@dataclass(frozen=True)
class Forest:
    """G rows of L slots. Each row is a `PrefixTree`, in which a slot attends to its own ancestors.

    "a b c" and "a b d" fill the slots a, b, c, d with the positions 0, 1, 2, 2, and d does not
    see c.
    """

    tokens: Tensor  # (G, L)
    positions: Tensor  # (G, L)
    visible: Tensor  # (G, L, L)
    places: list[list[int]]
    """For each token of each sequence, g · L + its slot."""

    @classmethod
    def of(cls, sequences: Sequence[list[int]], owners: Sequence[int]) -> "Forest":
        """Sequences with the same owner share a row."""
        # A tree has a node before each token, so a further one makes a node of every real token.
        padded = Sequences.from_lists([[*each, 0] for each in sequences])
        common = len([*takewhile(lambda ids: len({*ids}) == 1, zip(*sequences, strict=False))])
        owned = torch.tensor(owners).unique(return_inverse=True)[1]
        sizes = PrefixTree(padded, owned, int(owned.max()) + 1).by_source.lengths - 1 - common
        rows = _balanced_rows(sizes.tolist(), common)[owned]
        tree = PrefixTree(padded, rows, int(rows.max()) + 1)
        # Slot 0 of each row is its root, which holds no token.
        slots, counts = tree.by_source, tree.by_source.lengths
        roots = (counts.cumsum(0) - counts)[rows]
        places = tree.node - 1 + (rows * (counts.max() - 1) - roots)[:, None]
        return cls(
            slots.unpack(tree.last_tokens(0))[:, 1:],
            slots.unpack(tree.depth - 1)[:, 1:],
            tree.ancestors()[:, 1:, 1:],
            [each[1:] for each in Sequences(places, padded.lengths).tolist()],
        )


def _balanced_rows(sizes: list[int], common: int) -> Tensor:
    """Each owner's row, by its nodes past the common ones: the largest first, into the emptiest."""
    # Every row repeats the common beginning, so a long one calls for long rows.
    count = max(sum(sizes) // max(_ROW_LENGTH, 4 * common, *sizes), 1)
    filled, rows = [(0, row) for row in range(count)], [0] * len(sizes)
    for owner in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        used, rows[owner] = filled[0]
        heapq.heapreplace(filled, (used + sizes[owner], rows[owner]))
    return torch.tensor(rows)
