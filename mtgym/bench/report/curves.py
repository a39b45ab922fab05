"""Line plots: learning curves, and one test figure against another, such as BLEU against lag."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, SHAPED, Entry, Section, grouped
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
    "bleu": "test BLEU",
}


@dataclass(frozen=True)
class Look:
    """How a line plot is drawn."""

    band: Band = "interval"
    width: float = 11
    labels: Mapping[str, str] = field(default_factory=dict)
    """New names for rows, lines, groups and axes. An empty name hides a row or a group."""

    def name(self, old: str, default: str | None = None) -> str:
        return as_label(self.labels.get(old, default or _AXES.get(old, old)))

    def ends(self, points: Iterable[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """Return the band's lower and upper ends, from each point's values over seeds."""
        if self.band == "range":
            low, high = np.transpose([(each.min(), each.max()) for each in points])
            return low, high
        means, margins = np.transpose([(e.mean, e.margin or 0) for e in map(over_seeds, points)])
        margins *= self.band == "interval"
        return means - margins, means + margins

    def finish(self, axes: Axes, x: str, y: str, keys: Sequence[tuple[Line2D, str]]) -> None:
        """Name a panel's axes, and give it a legend of these lines."""
        axes.set(xlabel=self.name(x), ylabel=self.name(y))
        axes.locator_params(nbins=5, min_n_ticks=3, steps=[1, 2, 5, 10])
        axes.grid(alpha=0.3)
        if x == "episodes":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if keys:
            place = _KEY_INSIDE if self.width < _WIDE else _KEY_BESIDE
            axes.legend(*zip(*keys, strict=True), **place)


def learning_curves(
    section: Section, views: Sequence[tuple[str, str]], look: Look, gold: str | None = None
) -> Figure:
    """Draw a row of panels for each group, with the controls in grey behind every one.

    Args:
        views: For each column of panels, the logged values on its x-axis and its y-axis.
        gold: A metric whose dev curves get a star at their peak.
    """
    styles, panels = _row_styles(section.task.rows), _panels(section, look)
    heights = [max(min(2.8, 0.7 * look.width), 0.2 * len(rows) + 0.6) for rows in panels.values()]
    figure = Figure(figsize=(look.width, 0.4 + sum(heights)))
    grid = figure.subplots(len(panels), len(views), squeeze=False, height_ratios=heights)
    for across, (group, rows) in zip(grid, panels.items(), strict=True):
        for axes, (x, y) in zip(across, views, strict=True):
            keys = []
            for row in rows:
                places, scores = row.curve(x).mean(axis=0), row.curve(y)
                (colour, dashes), means = styles[row.label], scores.mean(axis=0)
                axes.fill_between(places, *look.ends(scores.T), color=colour, alpha=0.15, lw=0)
                (line,) = axes.plot(places, means, dashes, color=colour, marker=".")
                keys.append((line, look.name(row.label)))
                if gold and y == f"dev_{gold}":
                    peak = section.peak(row, gold)
                    axes.scatter(places[peak], means[peak], 120, colour, marker="*")
            look.finish(axes, x, y, keys if axes is across[-1] else [])
            if axes is not across[0] and y == views[0][1]:  # the same scale as on the left
                axes.set_ylabel("")
                axes.tick_params(left=False, labelleft=False)
        title = group + ", and fitted to dev" * any(row.tuned_decoding for row in rows)
        across[0].set_title(look.name(group, title), loc="left", fontsize="medium", y=1)
    return figure


def trade_off(sections: Sequence[Section], x: str, y: str, look: Look) -> Figure:
    """Draw each row as a point, at its means on test. A line joins the variants of one method.

    Args:
        sections: One for each task. They must share their test set.
    """
    lines: dict[tuple[str, ...], dict[tuple[float, float, str], tuple[Entry, str]]] = {}
    for task, entry in ((each.task, e) for each in sections for e in each.entries):
        row, values = entry.row, entry.on_test
        if {x, y} <= values.keys() and all(map(look.name, (row.label, entry.group))):
            points = lines.setdefault((row.family, entry.group, entry.given, task.env or ""), {})
            place = values[x].mean(), values[y].mean(), row.label
            is_own = len(sections) > 1 and place not in points  # a fixed policy is alike in all
            variant = f"{row.label.removeprefix(row.family)} {task.label * is_own}"
            points[place] = entry, variant.strip()
    has_groups = len({group for _, group, *_ in lines}) > 1
    figure = Figure(figsize=(look.width, min(4.5, 0.8 * look.width)))
    axes, keys = figure.subplots(), []
    for number, ((name, group, *_), points) in enumerate(lines.items()):
        colour, dashes = ("0.5", ":") if group == CONTROLS else _style(number)
        xs, ys, _ = zip(*sorted(points), strict=True)
        (line,) = axes.plot(xs, ys, dashes, color=colour, marker="osD^v"[number % 5], ms=4)
        keys.append((line, look.name(name) + f" ({look.name(group)})" * has_groups))
        for (u, v, label), (entry, variant) in points.items():
            (left, low), (right, high) = look.ends([entry.on_test[x], entry.on_test[y]])
            bars = [[(left, v), (right, v)], [(u, low), (u, high)]]
            # Two seeds' intervals are wide, and must not set the scale.
            axes.add_collection(LineCollection(bars, colors=colour, alpha=0.4), autolim=False)
            text = look.name(label, variant) if variant else ""
            axes.annotate(text, (u, v), (4, -8), textcoords="offset points", size=7, color=colour)
    axes.margins(0.1)
    look.finish(axes, x, y, keys)
    return figure


def _style(number: int) -> Style:
    count = len(_METHOD_COLOURS)
    return _METHOD_COLOURS[number % count], _LINE_STYLES[number // count % 4]


def _row_styles(rows: Sequence[Row]) -> dict[str, Style]:
    """By a row's place in the configuration, so that it looks the same in every panel."""
    methods = [row.label for row in rows if row.role == "method"]
    controls = [row.label for row in rows if row.role == "control"]
    return {
        **{row.label: ("black", "-") for row in rows if row.role == "skyline"},
        **{label: ("0.5", _LINE_STYLES[1 + i % 3]) for i, label in enumerate(controls)},
        **{label: _style(number) for number, label in enumerate(methods)},
    }


def _panels(section: Section, look: Look) -> dict[str, list[Row]]:
    panels = grouped(row for row in section.trained if look.name(row.label))
    controls = panels.pop(CONTROLS, [])
    if shaped := {row.method for row in panels.get(SHAPED, [])}:  # beside the unshaped
        panels[SHAPED] += [row for row in panels.get(REWARDS_ONLY, []) if row.method in shaped]
    for rows in panels.values():
        # The controls' dev scores are greedy, and would flatter a beam.
        rows += [] if any(row.tuned_decoding for row in rows) else controls
    panels = {group: rows for group, rows in panels.items() if look.name(group)}
    return panels or {CONTROLS: controls}
