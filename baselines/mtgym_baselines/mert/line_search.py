"""MERT's inner loop: line searches from several starts, until none of them gains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mtgym_baselines.mert.objective import Objective, expected_error
from mtgym_baselines.mert.pool import Floats, Pool
from mtgym_baselines.mert.sweep import sweep_from

_LEAST_GAIN = 1e-9
_GRADIENT_TEMPERATURES = (0.3, 0.1, 0.03)


@dataclass(frozen=True, eq=False)
class Optimum:
    weights: Floats
    value: float
    """What re-ranking with the weights gives."""
    direction: Floats
    """The last one along which it gained."""


def normalized(weights: Floats) -> Floats:
    return weights / np.abs(weights).sum()


def maximize(
    pool: Pool, objective: Objective, start: Floats, rng: np.random.Generator, *, restarts: int
) -> Optimum:
    """The best of the climbs from `start` and from `restarts` random points."""
    starts = [start, *(_random_direction(pool, rng) for _ in range(restarts))]
    climbs = (_climb(pool, objective, normalized(each), rng) for each in starts)
    return max(climbs, key=lambda optimum: optimum.value)


def _climb(pool: Pool, objective: Objective, start: Floats, rng: np.random.Generator) -> Optimum:
    best, before = Optimum(start, objective.reranked(pool, start), np.eye(len(start))[0]), None
    scores = pool.scores(start)
    while best is not before:
        before = best
        for direction in directions(pool, objective, best.weights, rng):
            line = sweep_from(pool, objective, scores, direction)
            if not line.values.max() > best.value + _LEAST_GAIN:
                continue
            moved = best.weights + line.best_step() * direction
            if moved.any():
                # Re-ranking has the last word, should rounding have hidden a breakpoint.
                value = objective.reranked(pool, normalized(moved))
                if value > best.value:
                    best = Optimum(normalized(moved), value, direction)
                    scores = pool.scores(best.weights)
    return best


def directions(
    pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
) -> Iterator[Floats]:
    """Down the risk's gradient at a few temperatures, along each feature, and as many at random."""
    errors = objective.errors(pool, weights)
    for temperature in _GRADIENT_TEMPERATURES:
        _, gradient = expected_error(weights, pool, errors, temperature)
        if gradient.any():
            yield normalized(-gradient / pool.scales**2)
    yield from np.eye(len(weights))
    for _ in weights:
        yield _random_direction(pool, rng)


def _random_direction(pool: Pool, rng: np.random.Generator) -> Floats:
    """Draw a direction in which each feature counts alike, whatever its unit."""
    return normalized(rng.standard_normal(len(pool.scales)) / pool.scales)
