"""The factors of BLEU = 100 · exp(log brevity penalty) · (Π precisions) ^ (1 / orders)."""

import numpy as np

from mtgym.jit import compiled
from mtgym.metrics.base import FloatArray


@compiled
def factors(
    rows: FloatArray, added: float, floor: float, halving: bool, effective_order: bool
) -> FloatArray:
    """(4, N) from N rows: 100 or 0, the log brevity penalty, Π precisions, and 1 / orders.

    Args:
        added: To the matches and totals of all but single words.
        floor: Replaces a count of no matches. With `halving`, it is halved before each use.
    """
    result = np.empty((4, len(rows)))
    order = (rows.shape[1] - 2) // 2
    for row in range(len(rows)):
        any_match, product, orders, least = False, 1.0, 0, floor
        for n in range(order):
            matches, total = rows[row, 2 + n], rows[row, 2 + order + n]
            any_match |= matches != 0
            if n > 0:
                matches, total = matches + added, total + added
            if matches == 0:
                matches = least = least / 2 if halving else least
            if total > 0 or not effective_order:
                product *= matches / total if total > 0 else 0.0
                orders += 1
        length, reference_length = rows[row, 0], rows[row, 1]
        result[0, row] = 100.0 if any_match else 0.0
        result[1, row] = min(1 - reference_length / length, 0.0) if length > 0 else 0.0
        result[2, row] = product
        result[3, row] = 1 / max(orders, 1)
    return result
