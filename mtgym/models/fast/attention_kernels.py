"""The compiled loops behind `attend` on a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtgym.jit import compiled
from mtgym.models.fast.simd import add_scaled, dot

Array = NDArray[Any]

_compiled = partial(compiled, error_model="numpy")


@cache
def kernels(heads: int, size: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """The forward and backward pass for heads of this size. Both add to their outputs."""
    width, scale = heads * size, np.float32(size**-0.5)

    @_compiled
    def forward(
        queries: Array, keys_values: Array, rows: Array, counts: Array, weights: Array, read: Array
    ) -> None:
        for n in range(len(queries)):
            for h in range(heads):
                query, key, value = n * width + h * size, h * size, width + h * size
                highest, mass = np.float32(-np.inf), np.float32(0)
                for j in range(counts[n]):
                    row = rows[n, j] * 2 * width
                    weights[n, h, j] = scale * dot(queries, query, keys_values, row + key, size)
                    highest = max(highest, weights[n, h, j])
                for j in range(counts[n]):
                    weights[n, h, j] = np.exp(weights[n, h, j] - highest)
                    mass += weights[n, h, j]
                for j in range(counts[n]):
                    row = rows[n, j] * 2 * width
                    weights[n, h, j] /= mass
                    add_scaled(read, query, weights[n, h, j], keys_values, row + value, size)

    @_compiled
    def backward(
        queries: Array,
        keys_values: Array,
        rows: Array,
        counts: Array,
        weights: Array,
        d_read: Array,
        d_queries: Array,
        d_keys_values: Array,
    ) -> None:
        d_weights = np.empty(rows.shape[1], np.float32)
        for n in range(len(queries)):
            for h in range(heads):
                query, key, value = n * width + h * size, h * size, width + h * size
                mean = np.float32(0)
                for j in range(counts[n]):
                    row = rows[n, j] * 2 * width
                    d_weights[j] = dot(d_read, query, keys_values, row + value, size)
                    mean += weights[n, h, j] * d_weights[j]
                for j in range(counts[n]):
                    row, weight = rows[n, j] * 2 * width, weights[n, h, j]
                    d_score = scale * weight * (d_weights[j] - mean)
                    add_scaled(d_queries, query, d_score, keys_values, row + key, size)
                    add_scaled(d_keys_values, row + key, d_score, queries, query, size)
                    add_scaled(d_keys_values, row + value, weight, d_read, query, size)

    return forward, backward
