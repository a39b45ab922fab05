"""Line plots: learning curves, and one test figure against another, such as BLEU against lag."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from mtgym.bench.report.analysis import Section
from mtgym.bench.report.entries import CONTROLS, REWARDS_ONLY, SHAPED, Entry, grouped
from mtgym.bench.report.plots import as_label, inches, sheet, styled
from mtgym.bench.results import Row
from mtgym.bench.results.significance import over_seeds
from mtgym.metrics.base import FloatArray

Band = Literal["interval", "range", "none"]
Style = tuple[str, str]
"""A colour and a line style."""

_METHOD_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # C7 is grey
_LINE_STYLES = ("-", "--", ":", "-.")
_LEFT, _RIGHT, _AXIS = 0.66, 0.15, 0.47  # inches beside a panel, and below it
_WIDE = 5  # inches, below which the names of points would cover each other
_KEY_SIZE, _KEY_LINE, _KEY_HANDLE = 9, 0.175, 0.45  # points, and inches for one line of a legend
_AXES = {
    "seconds": "CPU seconds of training",
    "dev_bleu": "dev BLEU",
    "dev_reward": "dev reward",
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

    def finish(self, axes: Axes, x: str, y: str) -> None:
        """Name and tick a panel's axes."""
        axes.set(xlabel=self.name(x), ylabel=self.name(y))
        axes.locator_params(nbins=5, min_n_ticks=3, steps=[1, 2, 5, 10])
        axes.grid(alpha=0.3)
        if x == "episodes":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    def fit(self, names: Sequence[str]) -> tuple[int, float, float]:
        """Return the columns and the font size of a legend, and the inches that it needs."""
        widest = max((inches(name, _KEY_SIZE) for name in names), default=0) + _KEY_HANDLE
        room = 0.95 * self.width / widest
        columns, size = max(int(room), 1), _KEY_SIZE * min(room, 1)
        return columns, size, _AXIS + 0.08 + _KEY_LINE * -(-len(names) // columns)

    def legend(self, axes: Axes, lines: Sequence[Line2D], names: Sequence[str]) -> None:
        """Put a legend across the figure below a panel, where it covers nothing."""
        (columns, size, _), figure = self.fit(names), axes.figure
        top = axes.get_position().y0 - _AXIS * figure.dpi / figure.bbox.height
        place = {"bbox_to_anchor": (0.5, top), "bbox_transform": figure.transFigure}
        look = {"fontsize": size, "frameon": False, "labelspacing": 0.3, "columnspacing": 0.6}
        axes.legend(lines, names, ncols=columns, loc="upper center", borderpad=0, **place, **look)


@styled
def learning_curves(
    section: Section, views: Sequence[tuple[str, str]], look: Look, gold: str | None = None
) -> Figure:
    """Draw a row of panels for each group, with the controls in grey behind every one.

    Args:
        views: For each column of panels, the logged values on its x-axis and its y-axis.
        gold: A metric whose dev curves get a star at their peak.
    """
    styles, panels = _row_styles(section.task.rows), _panels(section, look)
    names = {group: [look.name(row.label) for row in rows] for group, rows in panels.items()}
    heights = [(0.3, min(2.6, 0.6 * look.width), look.fit(each)[2]) for each in names.values()]
    figure, grid = sheet(look.width, heights, _LEFT, _RIGHT, len(views))
    for across, (group, rows) in zip(grid, panels.items(), strict=True):
        for axes, (x, y) in zip(across, views, strict=True):
            for row in rows:
                places, scores = row.curve(x).mean(axis=0), row.curve(y)
                (colour, dashes), means = styles[row.label], scores.mean(axis=0)
                axes.fill_between(places, *look.ends(scores.T), color=colour, alpha=0.15, lw=0)
                axes.plot(places, means, dashes, color=colour, lw=1.2, marker=".", ms=3)
                if gold and y == f"dev_{gold}":
                    peak = section.peak(row, gold)
                    axes.scatter(places[peak], means[peak], 120, colour, marker="*")
            look.finish(axes, x, y)
        look.legend(across[0], list(across[0].lines), names[group])
        title = group + ", and fitted to dev" * any(row.tuned_decoding for row in rows)
        across[0].set_title(look.name(group, title), loc="left", fontsize="medium", y=1)
    return figure


@styled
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
    has_groups = len({group for _, group, *_ in lines} - {CONTROLS}) > 1
    names = [look.name(name) + f" ({look.name(group)})" * has_groups for name, group, *_ in lines]
    heights = [(0.1, min(4, 0.65 * look.width), look.fit(names)[2])]
    figure, ((axes,),) = sheet(look.width, heights, _LEFT, _RIGHT)
    for number, ((_, group, *_), points) in enumerate(lines.items()):
        colour, dashes = ("0.5", ":") if group == CONTROLS else _style(number)
        xs, ys, _ = zip(*sorted(points), strict=True)
        axes.plot(xs, ys, dashes, color=colour, marker="osD^v"[number % 5], ms=4)
        for (u, v, label), (entry, variant) in points.items():
            (left, low), (right, high) = look.ends([entry.on_test[x], entry.on_test[y]])
            bars = [[(left, v), (right, v)], [(u, low), (u, high)]]
            # Two seeds' intervals are wide, and must not set the scale.
            axes.add_collection(LineCollection(bars, colors=colour, alpha=0.4), autolim=False)
            text = look.name(label, variant) if variant and look.width >= _WIDE else ""
            axes.annotate(text, (u, v), (4, -8), textcoords="offset points", size=7, color=colour)
    axes.margins(0.1)
    look.finish(axes, x, y)
    look.legend(axes, list(axes.lines), names)
    return figure


def _style(number: int) -> Style:
    count = len(_METHOD_COLOURS)
    return _METHOD_COLOURS[number % count], _LINE_STYLES[number // count % 4]


def _row_styles(rows: Sequence[Row]) -> dict[str, Style]:
    """Style each row by its place in the task, so that it looks the same in every panel."""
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
