"""The compiled loops behind `attend` on a CPU."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mtgym.jit import compiled
from mtgym.models.fast.simd import Array, add_scaled, dot

_compiled = partial(compiled, error_model="numpy")


@cache
def kernels(heads: int, size: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """The forward and backward pass for heads of this size. Both add to their outputs.

    A query is the start of its row, and keys and values are the end of theirs. The forward
    pass loops over heads innermost, since their sums do not wait for each other.
    """
    width, scale = heads * size, np.float32(size**-0.5)

    @_compiled
    def forward(
        queries: Array, keys_values: Array, rows: Array, counts: Array, weights: Array, read: Array
    ) -> None:
        stride, (highest, mass) = keys_values.shape[1], np.empty((2, heads), np.float32)
        for n in range(len(queries)):
            query, out = n * queries.shape[1], n * width
            highest[:], mass[:] = -np.inf, 0
            for j in range(counts[n]):
                key = (rows[n, j] + 1) * stride - 2 * width
                for h in range(heads):
                    score = scale * dot(
                        queries, query + h * size, keys_values, key + h * size, size
                    )
                    weights[n, h, j], highest[h] = score, max(highest[h], score)
            for j in range(counts[n]):
                for h in range(heads):
                    weights[n, h, j] = np.exp(weights[n, h, j] - highest[h])
                    mass[h] += weights[n, h, j]
            for j in range(counts[n]):
                value = (rows[n, j] + 1) * stride - width
                for h in range(heads):
                    weights[n, h, j] = weight = weights[n, h, j] / mass[h]
                    add_scaled(read, out + h * size, weight, keys_values, value + h * size, size)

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
        d_weights, stride = np.empty(rows.shape[1], np.float32), keys_values.shape[1]
        for n in range(len(queries)):
            for h in range(heads):
                query, out = n * queries.shape[1] + h * size, n * width + h * size
                key, value = stride - 2 * width + h * size, stride - width + h * size
                mean = np.float32(0)
                for j in range(counts[n]):
                    d_weights[j] = dot(d_read, out, keys_values, rows[n, j] * stride + value, size)
                    mean += weights[n, h, j] * d_weights[j]
                for j in range(counts[n]):
                    row, weight = rows[n, j] * stride, weights[n, h, j]
                    d_score = scale * weight * (d_weights[j] - mean)
                    add_scaled(d_queries, query, d_score, keys_values, row + key, size)
                    add_scaled(d_keys_values, row + key, d_score, queries, query, size)
                    add_scaled(d_keys_values, row + value, weight, d_read, out, size)

    return forward, backward
