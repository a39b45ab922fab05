"""Packing token sequences into a few rows, so that a shared beginning is computed once."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

# Attention costs the square of a row's length, and padding costs the rest of the model.
_ROW_LENGTH = 128


@dataclass(frozen=True)
class Forest:
    """G rows of L slots. Each row is a trie, in which a slot attends to its own ancestors.

    "a b c" and "a b d" fill the slots a, b, c, d with the positions 0, 1, 2, 2, and d does not
    see c.
    """

    tokens: NDArray[np.int64]  # (G, L)
    positions: NDArray[np.int64]  # (G, L)
    visible: NDArray[np.bool_]  # (G, L, L)
    places: list[list[int]]
    """For each token of each sequence, g · L + its slot."""

    @classmethod
    def of(cls, sequences: Sequence[list[int]], owners: Sequence[int]) -> "Forest":
        """Sequences with the same owner share a row."""
        rows = _balanced_rows(sequences, owners)
        tries: list[dict[tuple[int, int], int]] = [{} for _ in range(max(rows.values()) + 1)]
        slots = [
            _insert(tries[rows[owner]], each) for each, owner in zip(sequences, owners, strict=True)
        ]
        length = max(map(len, tries))
        tokens, positions = np.zeros((2, len(tries), length), np.int64)
        visible = np.tile(np.eye(length, dtype=np.bool_), (len(tries), 1, 1))
        for row, trie in enumerate(tries):
            for (parent, token), slot in trie.items():
                tokens[row, slot] = token
                if parent >= 0:
                    positions[row, slot] = positions[row, parent] + 1
                    visible[row, slot] |= visible[row, parent]
        places = [
            [rows[owner] * length + slot for slot in each]
            for each, owner in zip(slots, owners, strict=True)
        ]
        return cls(tokens, positions, visible, places)


def _insert(trie: dict[tuple[int, int], int], sequence: list[int]) -> list[int]:
    """The slot of each token. The trie maps a parent's slot and a token to the child's slot."""
    slot, slots = -1, []
    for token in sequence:
        slot = trie.setdefault((slot, token), len(trie))
        slots.append(slot)
    return slots


def _balanced_rows(sequences: Sequence[list[int]], owners: Sequence[int]) -> dict[int, int]:
    """Each owner's row: the largest owners first, each into the emptiest row."""
    common = len([*takewhile(lambda tokens: len({*tokens}) == 1, zip(*sequences, strict=False))])
    tries: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
    for sequence, owner in zip(sequences, owners, strict=True):
        _insert(tries[owner], sequence[common:])
    sizes = {owner: len(trie) for owner, trie in tries.items()}
    # Every row repeats the common beginning, so a long one calls for long rows.
    count = max(sum(sizes.values()) // max(_ROW_LENGTH, 4 * common, *sizes.values()), 1)
    filled, rows = [(0, row) for row in range(count)], {}
    for owner in sorted(sizes, key=sizes.__getitem__, reverse=True):
        used, rows[owner] = filled[0]
        heapq.heapreplace(filled, (used + sizes[owner], rows[owner]))
    return rows
