"""MERT on a Moses n-best list, beside a sweep in NumPy alone."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed.folders import outside_data
from benchmarks.speed.startup import MTGYM, process_seconds
from benchmarks.speed.timing import ROUNDS, Comparison, Figure, agreed, interleaved
from mtgym.data import read_references
from mtgym.metrics import Bleu
from mtgym.rewards import MetricReward
from mtgym_baselines.mert.line_search import maximize
from mtgym_baselines.mert.nbest_file import decoder_weights, pool_of, read_nbest
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.pool import Pool
from mtgym_baselines.mert.sweep import sweep

RESTARTS = 20
_LINES_IN_A_ROUND = 100


class NumpySweep:
    """Walks all envelopes at once, on lists padded with copies of their first entry."""

    def __init__(self, pool: Pool) -> None:
        places = np.arange(pool.sizes.max())
        rows = pool.bounds[:-1, None] + places * (places < pool.sizes[:, None])
        self._features = np.asfortranarray(pool.features[rows.ravel()])
        self._statistics = pool.statistics[rows]

    def best_value(self, weights: np.ndarray, direction: np.ndarray) -> float:
        shape = self._statistics.shape[:2]
        heights, slopes = ((self._features @ each).reshape(shape) for each in (weights, direction))
        flattest = slopes <= slopes.min(axis=1, keepdims=True) + 1e-12
        top, lists = np.where(flattest, heights, -np.inf).argmax(axis=1), np.arange(shape[0])
        start, changes = self._statistics[lists, top].sum(axis=0), []
        while len(lists):
            rows = np.arange(len(lists))
            rise = slopes - slopes[rows, top, None]
            with np.errstate(all="ignore"):
                crossings = (heights[rows, top, None] - heights) / rise
            np.putmask(crossings, rise <= 1e-12, np.inf)
            successor = crossings.argmin(axis=1)
            point = crossings[rows, successor]
            if not (going := point < np.inf).all():
                lists, heights, slopes, top, successor, point = (
                    each[going] for each in (lists, heights, slopes, top, successor, point)
                )
            changes.append((point, lists, top, successor))
            top = successor

        points, lists, losers, winners = map(np.concatenate, zip(*changes, strict=True))
        order = points.argsort()
        gains = (self._statistics[lists, winners] - self._statistics[lists, losers])[order]
        points = np.r_[-np.inf, points[order], np.inf]
        wide = np.diff(points) >= 1e-9 * np.maximum(np.abs(points[1:]), 1)
        totals = np.vstack([start, gains]).cumsum(axis=0)[wide]
        precisions = totals[:, Bleu.MATCHES] / totals[:, Bleu.TOTALS]
        brevity = np.exp(np.minimum(1 - totals[:, 1] / totals[:, 0], 0))
        return float((brevity * precisions.prod(axis=1) ** 0.25).max())


def mert(_: object) -> Iterator[Comparison | Figure]:
    folder = outside_data("nbest")
    if folder is None:
        raise FileNotFoundError("$MTGYM_TEST_DATA/nbest is missing")
    nbest_file, reference_file = folder / "nbest.txt.gz", str(folder / "reference.txt")
    references = read_references([reference_file])
    nbest = read_nbest(nbest_file, len(references))
    objective = Objective(MetricReward(Bleu(tokenize="none")))
    pool, start = pool_of(nbest, references, objective), decoder_weights(nbest)

    shape = len(ROUNDS), _LINES_IN_A_ROUND, 2, len(start)
    lines, twin = np.random.default_rng(0).standard_normal(shape) / pool.scales, NumpySweep(pool)
    ours, theirs = interleaved(
        lambda n: [sweep(pool, objective, *line).values.max() for line in lines[n]],
        lambda n: [twin.best_value(*line) for line in lines[n]],
    )
    gap = np.abs(np.subtract(ours.outputs, theirs.outputs)).max()
    yield Comparison(
        f"MERT line searches, {len(pool):,} hypotheses × {len(start)} features",
        "searches",
        ours.rate(_LINES_IN_A_ROUND),
        "a NumPy sweep",
        theirs.rate(_LINES_IN_A_ROUND),
        None,
        agreed(gap < 1e-12, f"best BLEU at most {gap:.0e} apart"),
    )

    (tuned,) = interleaved(
        lambda n: maximize(pool, objective, start, np.random.default_rng(n), restarts=RESTARTS)
    )
    values = [100 * optimum.value for optimum in tuned.outputs]
    yield Figure(
        f"MERT's search with {RESTARTS} restarts",
        f"{1 / tuned.rate(1):.2f} s; median BLEU {np.median(values):.2f} "
        f"({min(values):.2f} to {max(values):.2f} over the seeds)",
    )
    files = "--nbest", str(nbest_file), "--ref", reference_file
    yield Figure(
        "the whole of `mtgym mert`, with imports, reading and scoring",
        process_seconds(MTGYM, "mert", *files, "--tokenize", "none", "--restarts", str(RESTARTS)),
    )
