"""The expected error of a log-linear model over a pool (Smith and Eisner, 2006)."""

import numpy as np

from mtgym_baselines.mert.pool import Floats, Pool


def expected_error(
    weights: Floats, pool: Pool, errors: Floats, temperature: float
) -> tuple[float, Floats]:
    """The risk, averaged over lists, and its gradient.

        risk = Σₖ qₖ · errorₖ,   qₖ ∝ exp(u · fₖ / T),   u = w / ‖w ∘ s‖

    s is each feature's spread. Without the norm, the scale of w would cancel T.
    """
    norm = np.linalg.norm(weights * pool.scales)
    logits = pool.scores(weights / norm) / temperature
    q = np.exp(logits - pool.spread(logits[pool.argmax(logits)]))
    q /= pool.spread(pool.sum_by_list(q))
    risks = pool.sum_by_list(q * errors)

    by_unit = (q * (errors - pool.spread(risks))) @ pool.features / (temperature * len(risks))
    along_weights = (by_unit @ weights) * weights * pool.scales**2 / norm**2
    return float(risks.mean()), (by_unit - along_weights) / norm
