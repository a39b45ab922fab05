"""The exact line search (Och, 2003). Along w + a·d, each hypothesis's score is a line in a."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtgym import compiled
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.pool import Floats, Ints, Pool

# Closer than these, relative to their size, slopes or breakpoints differ by rounding alone.
_SAME_SLOPE = 1e-12
_SAME_POINT = 1e-9


@dataclass(frozen=True, eq=False)
class Sweep:
    """The objective as a step function of a."""

    breakpoints: Floats
    """(M,) ascending."""
    values: Floats
    """(M + 1,) before the first breakpoint, between them, and after the last."""

    def steps(self) -> Floats:
        """(M + 1,) the middle of each interval, or a finite step into an open one."""
        points = self.breakpoints
        if not len(points):
            return np.zeros(1)
        before, after = (0.1 * max(1.0, abs(point)) for point in (points[0], points[-1]))
        middles = (points[:-1] + points[1:]) / 2
        return np.concatenate([[points[0] - before], middles, [points[-1] + after]])

    def best_step(self) -> float:
        """Return the step into the best interval, the nearest one if several are best."""
        steps = self.steps()[self.values == self.values.max()]
        return float(steps[np.abs(steps).argmin()])


def sweep(pool: Pool, objective: Objective, weights: Floats, direction: Floats) -> Sweep:
    return sweep_from(pool, objective, pool.scores(weights), direction)


def sweep_from(pool: Pool, objective: Objective, scores: Floats, direction: Floats) -> Sweep:
    """Sweep from the weights' (N,) scores, which many directions share."""
    leftmost, points, losers, winners = _envelopes(scores, pool.scores(direction), pool.bounds)
    start = pool.statistics[leftmost].sum(axis=0)
    breakpoints, totals = _accumulate(
        np.argsort(points), points, losers, winners, pool.statistics, start
    )
    return Sweep(breakpoints, objective.value(totals))


@partial(compiled, error_model="numpy")
def _envelopes(
    all_intercepts: Floats, all_slopes: Floats, bounds: Ints
) -> tuple[Ints, Floats, Ints, Ints]:
    """Each list's top row at a = -∞, and each point where one row hands the top to another.

    An envelope has few lines, so looking for the next among all of them beats sorting them.
    """
    leftmost = np.empty(len(bounds) - 1, np.int64)
    points, crossings = np.empty(len(all_slopes)), np.empty(len(all_slopes))
    losers, winners = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    count = 0
    for number in range(len(leftmost)):
        start, end = bounds[number], bounds[number + 1]
        intercepts, slopes = all_intercepts[start:end], all_slopes[start:end]
        lowest, largest = np.inf, 0.0
        for row in range(len(slopes)):
            lowest, largest = min(lowest, slopes[row]), max(largest, abs(slopes[row]))
        parallel = _SAME_SLOPE * largest

        # Comparisons are strict, so equal lines go to the earlier row, as in re-ranking.
        top = -1
        for row in range(len(slopes)):
            if slopes[row] <= lowest + parallel and (top < 0 or intercepts[row] > intercepts[top]):
                top = row
        leftmost[number] = start + top

        reached = -np.inf
        while True:
            # Apart from the search for the least, the divisions compile to vector instructions.
            intercept, slope = intercepts[top], slopes[top]
            for row in range(len(slopes)):
                rise = slopes[row] - slope
                crossings[row] = (intercept - intercepts[row]) / rise if rise > parallel else np.inf
            successor, point = -1, np.inf
            for row in range(len(slopes)):
                if crossings[row] < point:
                    successor, point = row, crossings[row]
            if successor < 0:
                break
            reached = max(reached, point)
            points[count], losers[count], winners[count] = reached, start + top, start + successor
            count, top = count + 1, successor
    return leftmost, points[:count], losers[:count], winners[:count]


@compiled
def _accumulate(
    order: Ints, points: Floats, losers: Ints, winners: Ints, statistics: Floats, start: Floats
) -> tuple[Floats, Floats]:
    """The distinct breakpoints, and the summed statistics in each interval around them."""
    breakpoints, totals = np.empty(len(points)), np.empty((len(points) + 1, len(start)))
    for column in range(len(start)):
        totals[0, column] = start[column]
    count, previous = 0, -np.inf
    for change in order:
        point, before = points[change], count
        # No step lies between changes at one point, so they open one interval together.
        if point - previous > _SAME_POINT * max(1.0, abs(point)):
            breakpoints[count] = point
            count += 1
        previous = point
        for column in range(len(start)):
            gained = statistics[winners[change], column] - statistics[losers[change], column]
            totals[count, column] = totals[before, column] + gained
    return breakpoints[:count], totals[: count + 1]
