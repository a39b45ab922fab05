"""Batch k-best MIRA (Cherry and Foster, 2012)."""

from dataclasses import dataclass

import numpy as np

from mtgym import compiled
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.outer_loop import Fit, LogLinearTuning
from mtgym_baselines.mert.pool import Floats, Ints, Pool


def hope_fear_loss(weights: Floats, pool: Pool, errors: Floats) -> float:
    """The mean of max(S + error) − max(S − error), whose two maxima are fear and hope."""
    scores = pool.scores(weights)
    hope, fear = pool.argmax(scores - errors), pool.argmax(scores + errors)
    return float(((scores + errors)[fear] - (scores - errors)[hope]).mean())


@compiled
def mira_epoch(
    weights: Floats, features: Floats, errors: Floats, bounds: Ints, order: Ints, max_step: float
) -> Floats:
    """Update `weights` in place on each list in `order`, and return their mean along the way.

    w += min(C, violation / ‖Δf‖²) · Δf,   Δf = f(hope) − f(fear),
    violation = error(fear) − error(hope) − w · Δf
    """
    mean = np.zeros(len(weights))
    for number in order:
        hope, fear, hoped, feared, hope_score = 0, 0, -np.inf, -np.inf, 0.0
        for row in range(bounds[number], bounds[number + 1]):
            score = 0.0
            for i in range(len(weights)):
                score += weights[i] * features[row, i]
            if score - errors[row] > hoped:
                hope, hoped, hope_score = row, score - errors[row], score
            if score + errors[row] > feared:
                fear, feared = row, score + errors[row]
        violation, squared_norm = feared - (hope_score + errors[hope]), 0.0
        for i in range(len(weights)):
            squared_norm += (features[hope, i] - features[fear, i]) ** 2
        step = min(max_step, violation / squared_norm) if squared_norm > 0 else 0.0
        for i in range(len(weights)):
            weights[i] += step * (features[hope, i] - features[fear, i])
            mean[i] += weights[i] / len(order)
    return mean


@dataclass(kw_only=True)
class Mira(LogLinearTuning):
    """Batch MIRA: tunes feature weights by large-margin updates on n-best lists of dev.

    The model stays fixed. Only the weights of a few features, such as its log-probability and the
    output's length, are tuned on the dev split, and beam search ranks by their weighted sum.

    With S that sum, each update moves the weights towards one entry of a sentence's list, the hope,
    and away from another, the fear (Cherry and Foster, 2012):

        hope = argmax (S − error),   fear = argmax (S + error)
    """

    max_step: float = 0.01
    """MIRA's C: the upper limit on the step size of one update."""
    epochs: int = 30
    """Passes over the collected n-best lists in each round. The pass whose averaged weights re-rank
    the lists best is kept."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("max_step", "epochs")

    def fit(
        self, pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
    ) -> Fit:
        errors = objective.errors(pool, weights)
        if not errors.any():
            return Fit(weights, 0.0, 0.0)
        # Were the scores far larger than the errors, hope and fear would be the same hypothesis.
        weights = weights * errors.std() / np.linalg.norm(weights * pool.scales)
        # In units of each feature's spread, one cap on the step suits them all.
        features, current = pool.features / pool.scales, weights * pool.scales
        total, averages = np.zeros(len(weights)), []
        for epoch in range(1, self.epochs + 1):
            order = rng.permutation(len(pool.sizes))
            total += mira_epoch(current, features, errors, pool.bounds, order, self.max_step)
            averages.append(total / epoch / pool.scales)
        best = max(reversed(averages), key=lambda each: objective.reranked(pool, each))
        return Fit(best, hope_fear_loss(weights, pool, errors), hope_fear_loss(best, pool, errors))
