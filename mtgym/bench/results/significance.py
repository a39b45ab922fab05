"""Intervals and tests that count both kinds of chance: of the seeds and of the test sentences.

A difference between two systems, over S seeds and N sentences, has the variance

    a / S + b / N + c / (S · N)

from the luck of a seed (a), of a sentence (b), and of a seed on a sentence (c).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from mtgym.metrics import Metric
from mtgym.metrics.base import FloatArray

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Scored:
    """One system's corpus scores, for S seeds on N sentences."""

    scores: FloatArray
    """(S,)"""
    by_sentence: FloatArray
    """(N,) each sentence's contribution, as a mean over the seeds."""
    interaction: float
    """c: the variance of a contribution that neither its seed nor its sentence explains."""
    is_fixed: bool = False
    """Its one run is all there is to it, as with a warm start."""


@dataclass(frozen=True)
class Spread:
    """The parts of a difference's variance."""

    of_seeds: tuple[tuple[float, int], ...]
    """For each trained system, the variance of a run's score (a + c / N), and its seeds."""
    of_sentences: tuple[tuple[float, int], ...]
    """For each test set, b / N and N."""

    def error(self, seeds: int | None = None) -> tuple[float, float]:
        """The standard error and Satterthwaite's degrees of freedom, with other seeds if given."""
        parts = [(each / (seeds or own), (seeds or own) - 1) for each, own in self.of_seeds]
        parts += [(each, sentences - 1) for each, sentences in self.of_sentences]
        total = max(sum(part for part, _ in parts), _ROUNDING**2)
        return math.sqrt(total), 1 / (sum((part / total) ** 2 / df for part, df in parts) or 1)

    def detectable(self, seeds: int | None = None) -> float:
        """The true difference that the test finds four times in five."""
        error, df = self.error(seeds)
        return error * float(stdtrit(df, 1 - ALPHA / 2) + stdtrit(df, POWER))

    def seeds_for(self, difference: float) -> int | None:
        """The fewest seeds that find it. None if it takes more test sentences."""
        counts = range(2, MOST_SEEDS + 1)
        return next((each for each in counts if self.detectable(each) <= difference), None)


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the 95% interval. None where one seed, or one sentence, cannot show the spread."""
    p: float | None = None
    spread: Spread | None = None


def contributions(metric: Metric, statistics: FloatArray) -> FloatArray:
    """(..., N, width) to (..., N) jackknife pseudo-values, whose mean is the corpus score."""
    totals, sentences = statistics.sum(axis=-2, keepdims=True), statistics.shape[-2]
    without = metric.score(totals - statistics)
    return metric.score(totals) + (sentences - 1) * (without.mean(-1, keepdims=True) - without)


def scored(values: FloatArray, *, is_fixed: bool = False) -> Scored:
    """From (S, N) contributions of the same N sentences."""
    scores, by_sentence = values.mean(axis=1), values.mean(axis=0)
    residuals = values - scores[:, None] - by_sentence + scores.mean()
    df = (len(scores) - 1) * (len(by_sentence) - 1)
    return Scored(scores, by_sentence, float(np.square(residuals).sum()) / max(df, 1), is_fixed)


def over_seeds(scores: FloatArray) -> Estimate:
    """The mean with its t interval."""
    if len(scores) < 2:
        return Estimate(float(scores.mean()), None)
    error = scores.std(ddof=1) / math.sqrt(len(scores))
    return Estimate(float(scores.mean()), float(error * stdtrit(len(scores) - 1, 1 - ALPHA / 2)))


def crossed_test(system: Scored, other: Scored) -> Estimate:
    """A t test of the difference, with seeds and sentences as crossed random effects.

    The variance over seeds and the variance over sentences both hold c, so it is taken off the
    second. The systems share their sentences. Their seeds are independent, and need not match.
    """
    return contrast([(1.0, system), (-1.0, other)])


def contrast(terms: Sequence[tuple[float, Scored]], mean: float | None = None) -> Estimate:
    """The same test of a weighted sum of systems, or of a `mean` that varies as that sum does."""
    weights: dict[int, tuple[float, Scored]] = {}
    for weight, system in terms:  # a system that is named twice is still the same runs
        weights[id(system)] = weight + weights.get(id(system), (0.0,))[0], system
    terms = list(weights.values())
    if mean is None:
        mean = sum(weight * float(system.scores.mean()) for weight, system in terms)
    gains = np.sum([weight * system.by_sentence for weight, system in terms], axis=0)
    if np.abs(gains).max() < _ROUNDING:
        return Estimate(0.0 if abs(mean) < _ROUNDING else mean, 0.0, 1.0, Spread((), ()))
    seeded = [(weight**2, system) for weight, system in terms if not system.is_fixed]
    if min([len(gains), *(len(each.scores) for _, each in seeded)]) < 2:
        return Estimate(mean, None)
    interaction = sum(square * each.interaction / len(each.scores) for square, each in seeded)
    of_seeds = ((square * float(s.scores.var(ddof=1)), len(s.scores)) for square, s in seeded)
    of_sentences = max(float(gains.var(ddof=1)) - interaction, 0.0) / len(gains)
    return _tested(mean, Spread(tuple(of_seeds), ((of_sentences, len(gains)),)))


def mean_over_tasks(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates."""
    mean, square = float(np.mean([each.mean for each in estimates])), len(estimates) ** 2
    spreads = [each.spread for each in estimates if each.spread]
    if len(spreads) < len(estimates):
        return Estimate(mean, None)
    of_seeds = ((part / square, count) for each in spreads for part, count in each.of_seeds)
    of_sentences = ((part / square, count) for each in spreads for part, count in each.of_sentences)
    return _tested(mean, Spread(tuple(of_seeds), tuple(of_sentences)))


def _tested(mean: float, spread: Spread) -> Estimate:
    error, df = spread.error()
    margin, p = error * stdtrit(df, 1 - ALPHA / 2), 2 * stdtr(df, -abs(mean) / error)
    return Estimate(mean, float(margin), float(p), spread)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false rejection among them is at most the level.

    `None` stands for a test that could not be made. It stays, and does not count.
    """
    known = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted, floor = list(p_values), 0.0
    for rank, (p, place) in enumerate(known):
        adjusted[place] = floor = max(floor, min(p * (len(known) - rank), 1.0))
    return adjusted
