"""The hypotheses that weights are tuned on, packed list after list."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mtgym import compiled

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Pool:
    """N distinct entries in L lists. Within a list they keep the order in which they came."""

    lists: Ints
    """(N,) each entry's list, ascending. A list is usually a sentence."""
    keys: Ints
    """(N,) a fingerprint of the entry and its list."""
    features: Floats
    """(N, F)"""
    statistics: Floats
    """(N, W) the objective's additive statistics."""

    @classmethod
    def pack(cls, lists: Ints, keys: Ints, features: Floats, statistics: Floats) -> "Pool":
        """Sort entries into their lists. Of those with the same key, the first is kept."""
        first = np.sort(np.unique(keys, return_index=True)[1])
        kept = first[np.argsort(lists[first], kind="stable")]
        return cls(lists[kept], keys[kept], features[kept], statistics[kept])

    @classmethod
    def merge(cls, pools: Iterable["Pool"]) -> "Pool":
        columns = zip(*(pool.arrays() for pool in pools), strict=True)
        return cls.pack(*map(np.concatenate, columns))

    def arrays(self) -> tuple[Ints, Ints, Floats, Floats]:
        return self.lists, self.keys, self.features, self.statistics

    def __len__(self) -> int:
        return len(self.lists)

    @cached_property
    def bounds(self) -> Ints:
        """(L + 1,) list l holds the rows from bounds[l] up to bounds[l + 1]."""
        return np.flatnonzero(np.r_[True, np.diff(self.lists) != 0, True])

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def scales(self) -> Floats:
        """(F,) how much each feature varies within a list, or 1 if it never does."""
        shifted = self.features - self.spread(self.features[self.bounds[:-1]])
        deviations = shifted - self.spread(self.sum_by_list(shifted) / self.sizes[:, None])
        scales = np.sqrt((deviations**2).mean(axis=0))
        return np.where(scales > 0, scales, 1.0)

    def sum_by_list(self, per_entry: Floats) -> Floats:
        return np.add.reduceat(per_entry, self.bounds[:-1])

    def spread(self, per_list: Floats) -> Floats:
        """(L, ...) to (N, ...)."""
        return per_list.repeat(self.sizes, axis=0)

    def scores(self, weights: Floats) -> Floats:
        return _dot_rows(self.features, weights)

    def argmax(self, values: Floats) -> Ints:
        """(L,) the row of each list's highest value. A tie goes to the earlier entry."""
        return _argmax_by_list(values, self.bounds)

    def rerank(self, weights: Floats) -> Floats:
        """(W,) the summed statistics of the entries that these weights rank first."""
        return self.statistics[self.argmax(self.scores(weights))].sum(axis=0)


def fingerprint(*parts: object) -> int:
    """Return a hash that is the same in every process, so that a pool can be saved."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


@compiled
def _dot_rows(features: Floats, weights: Floats) -> Floats:
    """Return `features @ weights`. BLAS may round equal rows differently, and break their tie."""
    scores = np.empty(len(features))
    used = np.flatnonzero(weights).astype(np.uint64)  # many directions have just one
    for row in range(len(features)):
        score = 0.0
        for column in used:
            score += features[row, column] * weights[column]
        scores[row] = score
    return scores


@compiled
def _argmax_by_list(values: Floats, bounds: Ints) -> Ints:
    rows = np.empty(len(bounds) - 1, np.int64)
    for number in range(len(rows)):
        best = bounds[number]
        for row in range(best + 1, bounds[number + 1]):
            if values[row] > values[best]:
                best = row
        rows[number] = best
    return rows
