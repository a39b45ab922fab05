"""The picture of one line search."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mtgym_baselines.mert.pool import Floats
from mtgym_baselines.mert.sweep import Sweep


def plot_sweep(line: Sweep, scores: Floats, tuned: float, metric: str, path: Path) -> None:
    """Draw the score in each interval of a sweep that starts from the tuned weights."""
    # A few breakpoints lie very far out, and would squeeze the rest into a sliver.
    distances = np.abs(line.breakpoints)
    reach = 1.2 * float(np.quantile(distances, 0.6)) if distances.any() else 1.0
    edges = np.r_[-reach, line.breakpoints, reach].clip(-reach, reach)
    shown = np.diff(edges) > 0

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.stairs(scores[shown], np.r_[-reach, edges[1:][shown]], baseline=None, linewidth=1.2)
    axes.plot(0, tuned, "o", color="tab:red")
    axes.annotate(
        f"tuned: {tuned:.2f}", (0, tuned), (6, 6), textcoords="offset points", color="tab:red"
    )
    axes.margins(y=0.1)
    axes.set(
        title=f"{metric} along the last search direction",
        xlabel="step from the tuned weights",
        ylabel=f"corpus {metric}",
        xlim=(-reach, reach),
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(path, dpi=150)
