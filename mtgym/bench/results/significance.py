"""Intervals and tests that count both kinds of chance: of the seeds and of the test sentences.

A difference between two systems, over S seeds and N sentences, has the variance

    a / S + b / N + c / (S · N)

from the luck of a seed (a), of a sentence (b), and of a seed on a sentence (c). Where each seed
tunes for itself, the luck of tuning is part of a and c.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    """Whether it is one given model, such as a warm start, which has no luck of the seed."""


@dataclass(frozen=True)
class Spread:
    """The parts of a difference's variance."""

    of_seeds: tuple[tuple[float, int], ...]
    """For each trained system, the variance of a run's score (a + c / N), and its seeds."""
    of_sentences: tuple[float, int] = 0.0, 2
    """b / N and N."""

    def error(self, seeds: int | None = None) -> tuple[float, float]:
        """The standard error and Satterthwaite's degrees of freedom, with other seeds if given."""
        parts = [(each / (seeds or own), (seeds or own) - 1) for each, own in self.of_seeds]
        parts.append((self.of_sentences[0], self.of_sentences[1] - 1))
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
    """A mean score or a difference, with its uncertainty."""

    mean: float
    margin: float | None
    """Half the 95% interval. None where one seed, or one sentence, cannot show the spread."""
    p: float | None = None
    spread: Spread | None = None
    holm: float | None = None
    """The p-value, corrected across the tests that were made together."""

    @property
    def is_clear(self) -> bool:
        return self.holm is not None and self.holm < ALPHA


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
    mean = float(system.scores.mean() - other.scores.mean())
    gains = system.by_sentence - other.by_sentence
    if np.abs(gains).max() < _ROUNDING:
        return Estimate(0.0, 0.0, 1.0, Spread(()))
    seeded = [each for each in (system, other) if not each.is_fixed]
    if min([len(gains), *(len(each.scores) for each in seeded)]) < 2:
        return Estimate(mean, None)
    interaction = sum(each.interaction / len(each.scores) for each in seeded)
    of_seeds = tuple((float(each.scores.var(ddof=1)), len(each.scores)) for each in seeded)
    of_sentences = max(float(gains.var(ddof=1)) - interaction, 0.0) / len(gains)
    spread = Spread(of_seeds, (of_sentences, len(gains)))
    error, df = spread.error()
    margin, p = error * stdtrit(df, 1 - ALPHA / 2), 2 * stdtr(df, -abs(mean) / error)
    return Estimate(mean, float(margin), float(p), spread)


def holm(tests: Sequence[Estimate]) -> list[Estimate]:
    """Add Holm's p-values, which bound the chance of any false rejection among these tests."""
    known = sorted((test.p, place) for place, test in enumerate(tests) if test.p is not None)
    adjusted, floor = list(tests), 0.0
    for rank, (p, place) in enumerate(known):
        floor = max(floor, min(p * (len(known) - rank), 1.0))
        adjusted[place] = replace(tests[place], holm=floor)
    return adjusted
