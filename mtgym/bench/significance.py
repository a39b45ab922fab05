"""Intervals and tests that count both kinds of chance: of the seeds and of the test sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from mtgym.metrics import Metric
from mtgym.metrics.base import FloatArray

ALPHA = 0.05
RESAMPLES = 1000
_SMALLEST_P = 1e-12
_ROUNDING = 1e-9

Variance = tuple[float, int]
"""An estimate, and its degrees of freedom."""


@dataclass(frozen=True)
class Scored:
    """One system's corpus scores, for S seeds."""

    scores: FloatArray
    """(S,)"""
    resampled: FloatArray
    """(RESAMPLES,) their mean on resampled test sets, which are the same for every system."""
    sentences: int


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the 95% interval. None where one seed, or one sentence, cannot show the spread."""
    p: float | None = None


def scored(metric: Metric, statistics: FloatArray) -> Scored:
    """From (S, N, width) statistics of the same N sentences."""
    sentences = statistics.shape[1]
    resampled = metric.score(_resamples(sentences) @ statistics).mean(axis=0)
    return Scored(metric.score(statistics.sum(axis=1)), resampled, sentences)


def over_seeds(scores: FloatArray) -> Estimate:
    """The mean with its t interval."""
    margin = _margin([_of_mean(scores)], ALPHA) if len(scores) > 1 else None
    return Estimate(float(scores.mean()), margin)


def paired_test(system: Scored, control: Scored) -> Estimate:
    """The gain, paired by seed and by sentence. A control with one run stands for every seed.

        margin² = t²(S − 1) · var(gains of the seeds) / S  +  t²(N − 1) · var(bootstrap gains)

    Each variance keeps its own t quantile. Pooled degrees of freedom would trust three seeds that
    happen to agree, and reject too often. p is the level at which the margin equals the gain.
    """
    gains, resampled = system.scores - control.scores, system.resampled - control.resampled
    gain = float(gains.mean())
    if max(np.abs(gains).max(), np.abs(resampled).max()) < _ROUNDING:
        return Estimate(0.0, 0.0, 1.0)
    if min(len(gains), system.sentences) < 2:
        return Estimate(gain, None)
    variances = [_of_mean(gains), (float(resampled.var(ddof=1)), system.sentences - 1)]

    def excess(log_level: float) -> float:
        return _margin(variances, math.exp(log_level)) - abs(gain)

    if abs(gain) < _ROUNDING:
        p = 1.0
    elif excess(math.log(_SMALLEST_P)) <= 0:
        p = _SMALLEST_P
    else:
        p = math.exp(brentq(excess, math.log(_SMALLEST_P), 0.0))
    return Estimate(gain, _margin(variances, ALPHA), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false rejection among them is at most the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted.tolist()


def _of_mean(values: FloatArray) -> Variance:
    return float(values.var(ddof=1)) / len(values), len(values) - 1


def _margin(variances: list[Variance], level: float) -> float:
    return math.sqrt(sum(stdtrit(df, level / 2) ** 2 * variance for variance, df in variances))


@lru_cache(1)
def _resamples(sentences: int) -> FloatArray:
    """(RESAMPLES, N) how often each sentence is drawn."""
    chances = np.full(sentences, 1 / sentences)
    return np.random.default_rng(0).multinomial(sentences, chances, RESAMPLES).astype(np.float64)
