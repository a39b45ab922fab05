"""The compiled loop that samples actions on a CPU."""

from functools import partial

import numpy as np

from mtgym.jit import compiled
from mtgym.models.fast.simd import Array
from mtgym.models.predictions import MASKED_LOG_PROB


@partial(compiled, fastmath={"reassoc"})
def draw(p: Array, log_p: Array, rows: Array, uniforms: Array) -> tuple[Array, Array]:
    """An action from each of these rows of (N, V) probabilities, and the row's entropy."""
    totals, entropy = np.empty(len(p), np.float32), np.empty(len(p), np.float32)
    for n in range(len(p)):
        total, mean = 0.0, np.float32(0)
        for a in range(p.shape[1]):
            total += p[n, a]
            mean += p[n, a] * max(log_p[n, a], np.float32(MASKED_LOG_PROB))
        totals[n], entropy[n] = total, -mean
    actions = np.zeros(len(rows), np.int64)
    for i, n in enumerate(rows):
        threshold, total = (np.float32(1) - uniforms[i, 0]) * totals[n], 0.0
        for a in range(p.shape[1]):
            if p[n, a] > 0:
                actions[i], total = a, total + p[n, a]
                if np.float32(total) >= threshold:
                    break
    return actions, entropy[rows]
