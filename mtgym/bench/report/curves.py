"""Learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, SHAPED, Entry, Section
from mtgym.bench.report.plots import as_label
from mtgym.bench.results import Row
from mtgym.bench.results.significance import over_seeds
from mtgym.metrics.base import FloatArray

Band = Literal["interval", "range", "none"]
Style = tuple[str, str]
"""A colour and a line style."""

_METHOD_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # C7 is grey
_LINE_STYLES = ("-", "--", ":", "-.")
_WIDE = 5  # inches
_KEY_INSIDE: dict[str, Any] = {"fontsize": "x-small"}
_KEY_BESIDE = {"fontsize": "small", "loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
_AXES = {
    "seconds": "CPU seconds of training",
    "dev_bleu": "dev BLEU",
    "dev_kl": "dev KL to the warm start",
}


def learning_curves(
    section: Section,
    xs: Sequence[str] = ("episodes", "seconds"),
    y: str = "dev_bleu",
    *,
    band: Band = "interval",
    width: float = 11,
    labels: Mapping[str, str] | None = None,
) -> Figure:
    """A row of panels for each group, with the controls in grey behind every one.

    Args:
        labels: New names for rows, groups and axes. An empty name hides a row or a group.
    """
    names = _AXES | dict(labels or {})
    styles, panels = row_styles(section.task.rows), _panels(section, names)
    least = min(2.8, 0.7 * width)
    heights = [max(least, 0.2 * len(entries) + 0.6) for entries in panels.values()]
    figure = Figure(figsize=(width, 0.4 + sum(heights)), layout="constrained")
    grid = figure.subplots(len(panels), len(xs), squeeze=False, sharey="row", height_ratios=heights)
    for across, (group, entries) in zip(grid, panels.items(), strict=True):
        rows = [entry.row for entry in entries]
        for axes, x in zip(across, xs, strict=True):
            curves = [_draw_curve(axes, row, x, y, band, styles[row.label]) for row in rows]
            axes.set_xlabel(as_label(names.get(x, x)))
            axes.grid(alpha=0.3)
            if x == "episodes":
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        title = group + ", and fitted to dev" * any(row.tuned_decoding for row in rows)
        across[0].set_title(as_label(names.get(group, title)), loc="left", fontsize="medium")
        across[0].set_ylabel(as_label(names.get(y, y)))
        keys = [as_label(names.get(row.label, row.label)) for row in rows]
        across[-1].legend(curves, keys, **key_style(width))
    return figure


def key_style(width: float) -> dict[str, Any]:
    """Where a legend goes in a figure of this width."""
    return _KEY_INSIDE if width < _WIDE else _KEY_BESIDE


def line_style(number: int) -> Style:
    """The look of the method with this number."""
    count = len(_METHOD_COLOURS)
    return _METHOD_COLOURS[number % count], _LINE_STYLES[number // count % 4]


def band_ends(values: FloatArray, band: Band) -> tuple[float, float]:
    """The lower and upper end of the band around the mean over seeds."""
    if band == "range":
        return values.min(), values.max()
    found = over_seeds(values)
    margin = (found.margin or 0) * (band == "interval")
    return found.mean - margin, found.mean + margin


def row_styles(rows: Sequence[Row]) -> dict[str, Style]:
    """By a row's place in the configuration, so that it looks the same in every panel."""
    methods = [row.label for row in rows if row.role == "method"]
    controls = [row.label for row in rows if row.role == "control"]
    return {
        **{row.label: ("black", "-") for row in rows if row.role == "skyline"},
        **{label: ("0.5", _LINE_STYLES[1 + i % 3]) for i, label in enumerate(controls)},
        **{label: line_style(number) for number, label in enumerate(methods)},
    }


def _panels(section: Section, names: Mapping[str, str]) -> dict[str, list[Entry]]:
    def shown(entries: list[Entry]) -> list[Entry]:
        trained = {e.row.label: e for e in entries if e.scored and e.row.role != "start"}
        return [entry for label, entry in trained.items() if names.get(label) != ""]

    panels = {group: each for group, entries in section.groups.items() if (each := shown(entries))}
    controls = panels.pop(CONTROLS, [])
    if shaped := {entry.row.method for entry in panels.get(SHAPED, [])}:  # beside the unshaped
        panels[SHAPED] += [e for e in panels.get(REWARDS_ONLY, []) if e.row.method in shaped]
    for entries in panels.values():
        # The controls' dev scores are greedy, and would flatter a beam.
        entries += [] if any(entry.row.tuned_decoding for entry in entries) else controls
    panels = {group: entries for group, entries in panels.items() if names.get(group) != ""}
    return panels or {CONTROLS: controls}


def _draw_curve(axes: Axes, row: Row, x: str, y: str, band: Band, style: Style) -> Line2D:
    """Seeds are evaluated at slightly different points. One that stops early keeps its score."""
    points = max(len(run.curve["episodes"]) for run in row.runs)

    def padded(name: str) -> np.ndarray:
        values = (np.array(run.curve.get(name, [None]), float) for run in row.runs)
        return np.array([np.pad(each, (0, points - len(each)), "edge") for each in values])

    (colour, line), places, scores = style, padded(x).mean(axis=0), padded(y)
    if band != "none" and len(scores) > 1:
        low, high = zip(*(band_ends(each, band) for each in scores.T), strict=True)
        axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
    return axes.plot(places, scores.mean(axis=0), line, color=colour, marker=".")[0]
