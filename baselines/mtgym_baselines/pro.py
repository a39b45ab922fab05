"""Tuning as ranking (Hopkins and May, 2011)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.outer_loop import Fit, LogLinearTuning
from mtgym_baselines.mert.pool import Floats, Ints, Pool

_DRAWN_FOR_EACH_KEPT = 10
_L2 = 1e-4  # keeps the weights finite when the pairs are separable


def ranking_loss(weights: Floats, differences: Floats) -> tuple[float, Floats]:
    """The mean of log(1 + exp(−w · (f(better) − f(worse)))), and its gradient."""
    margins = differences @ weights
    loss = np.logaddexp(0, -margins).mean() + _L2 * weights @ weights / 2
    return float(loss), -expit(-margins) @ differences / len(margins) + _L2 * weights


def sample_pairs(
    pool: Pool, errors: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """The better and the worse rows of each list's `count` most unequal pairs, of those drawn."""
    shape = (2, len(pool.sizes), _DRAWN_FOR_EACH_KEPT * count)
    first, second = pool.bounds[:-1, None] + rng.integers(pool.sizes[:, None], size=shape)
    widest = np.argsort(-np.abs(errors[first] - errors[second]), axis=1, kind="stable")[:, :count]
    first, second = (np.take_along_axis(rows, widest, 1).ravel() for rows in (first, second))
    unequal, in_order = errors[first] != errors[second], errors[first] < errors[second]
    return np.where(in_order, first, second)[unequal], np.where(in_order, second, first)[unequal]


@dataclass(kw_only=True)
class PairwiseRanking(LogLinearTuning):
    """Pairwise ranking optimisation: tunes feature weights to order pairs of translations.

    The model stays fixed. Only the weights of a few features, such as its log-probability and the
    output's length, are tuned on the dev split, and beam search ranks by their weighted sum.

    Each round samples pairs from the n-best lists, and fits the weights by logistic regression on
    which of the two is better (Hopkins and May, 2011).
    """

    pairs: int = 20
    """Pairs to train on for each sentence. Ten times as many are drawn, and those that differ most
    in quality are kept."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("pairs")

    def fit(
        self, pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
    ) -> Fit:
        better, worse = sample_pairs(pool, objective.errors(pool, weights), self.pairs, rng)
        if not len(better):
            return Fit(weights, 0.0, 0.0)
        differences = (pool.features[better] - pool.features[worse]) / pool.scales
        start = weights * pool.scales
        fitted = minimize(ranking_loss, start, (differences,), "L-BFGS-B", jac=True)
        # Their scale changes no ranking, so the old weights are judged at the best one.
        before = minimize_scalar(lambda scale: ranking_loss(abs(scale) * start, differences)[0])
        return Fit(fitted.x / pool.scales, before.fun, fitted.fun)
