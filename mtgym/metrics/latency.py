"""How far a simultaneous translation lags behind its source, in words, as SimulEval defines it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

LATENCIES = ("dal", "laal", "al", "ap")


def latency(delays: Sequence[int], source_words: int, reference_words: int = 0) -> dict[str, float]:
    """Return one sentence's `dal`, `laal`, `al` and `ap`.

    With X, H and R words in the source, hypothesis and reference, and τ the first i with dᵢ = X:

        AP   = Σᵢ dᵢ / (X · R)                             (Cho and Esipova, 2016)
        AL   = mean over i ≤ τ of dᵢ − (i − 1) · X / R     (Ma et al., 2019)
        LAAL = AL with max(H, R) for R                     (Papi et al., 2022)
        DAL  = mean over all i of d'ᵢ − (i − 1) · X / H    (Cherry and Foster, 2019)
        d'ᵢ  = max(dᵢ, d'ᵢ₋₁ + X / H)

    An empty hypothesis counts as one word written after the whole source. SimulEval skips it, which
    would make silence free.

    Args:
        delays: dᵢ, the source words that had been read when word i was written.
        source_words: X.
        reference_words: R, or 0 to use H where there is no reference.
    """
    if source_words == 0:
        return dict.fromkeys(LATENCIES, 0.0)
    delays = list(delays) or [source_words]
    written = len(delays)
    reference_words = reference_words or written
    tau = delays.index(source_words) + 1 if source_words in delays else written

    def lagging(target_words: int) -> float:
        return sum(delays[:tau]) / tau - (tau - 1) / 2 * source_words / target_words

    # d'ᵢ − (i − 1) · X / H is the largest lag up to i.
    lags = accumulate((delay - i * source_words / written for i, delay in enumerate(delays)), max)
    return {
        "dal": sum(lags) / written,
        "laal": lagging(max(written, reference_words)),
        "al": lagging(reference_words),
        "ap": sum(delays) / (source_words * reference_words),
    }


def gain_over_curve(lag: float, quality: float, curve: Sequence[tuple[float, float]]) -> float:
    """Return how far a point lies above a curve of `(lag, quality)` points, at the same lag.

    The curve joins its points by straight lines and is level beyond them. It never falls, since a
    policy that may wait longer need not.
    """
    lags, qualities = np.array(sorted(curve)).T
    return quality - float(np.interp(lag, lags, np.maximum.accumulate(qualities)))
