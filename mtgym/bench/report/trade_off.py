"""One test figure against another, such as BLEU against latency."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
from matplotlib.figure import Figure

from mtgym.bench.report.analysis import CONTROLS, Entry, Section
from mtgym.bench.report.curves import Band, band_ends, key_style, line_style
from mtgym.bench.report.plots import as_label
from mtgym.metrics.base import FloatArray

Point = tuple[str, Entry]
"""A task's label, and a row of that task."""


def on_test(entry: Entry) -> dict[str, FloatArray]:
    """Each run's test scores and episode statistics, by name."""
    scores = {name: each.scores for (kept, name), each in entry.scored.items() if kept == "last"}
    return entry.statistics | scores


def trade_off(
    sections: Sequence[Section],
    x: str,
    y: str,
    *,
    band: Band,
    width: float,
    labels: Mapping[str, str],
) -> Figure:
    """Draw a point for each row at its means over seeds, and join the variants of one method.

    Args:
        sections: One for each task. They must share their test set.
        labels: New names for rows, lines, groups and axes. An empty name hides a row or a group.
    """
    names = {name: f"test {heading}" for name, heading in sections[0].metrics.items()} | {**labels}
    points = [
        (section.task.label, entry)
        for section in sections
        for entry in section.entries
        if {x, y} <= on_test(entry).keys()
        and "" not in map(names.get, (entry.row.label, entry.group))
    ]
    lines = _lines(points, {section.task.label: section.task.env for section in sections})
    has_groups = len({entry.group for _, entry in points} - {CONTROLS}) > 1
    figure = Figure(figsize=(width, min(4.0, 0.8 * width)), layout="constrained")
    axes, drawn, keys = figure.subplots(), [], []
    for number, line in enumerate(lines):
        line.sort(key=lambda point: on_test(point[1])[x].mean())
        (name, variants), group = _named(line), line[0][1].group
        colour, dashes = ("0.5", ":") if group == CONTROLS else line_style(number)
        xs, ys = ([on_test(entry)[axis] for _, entry in line] for axis in (x, y))
        places, scores = ([each.mean() for each in values] for values in (xs, ys))
        axes.hlines(scores, *np.transpose([band_ends(e, band) for e in xs]), colour, alpha=0.4)
        axes.vlines(places, *np.transpose([band_ends(e, band) for e in ys]), colour, alpha=0.4)
        drawn += axes.plot(places, scores, dashes, color=colour, marker="osD^v"[number % 5], ms=4)
        keys.append((names.get(name) or name) + f" ({names.get(group, group)})" * has_groups)
        for variant, place in zip(variants, zip(places, scores, strict=True), strict=True):
            text = as_label(names.get(f"{name} {variant}", variant))
            axes.annotate(text, place, (4, -8), textcoords="offset points", size=6, color=colour)
    axes.set(xlabel=as_label(names.get(x, x)), ylabel=as_label(names.get(y, y)))
    axes.grid(alpha=0.3)
    axes.legend(drawn, list(map(as_label, keys)), **key_style(width))
    return figure


def _lines(points: list[Point], envs: Mapping[str, str | None]) -> list[list[Point]]:
    """Join a row across the tasks of one environment, or else a task's rows of one method."""
    tasks_with = Counter((envs[task], entry.label) for task, entry in points)
    lines: dict[tuple[object, ...], list[Point]] = {}
    for task, entry in points:
        row = envs[task], entry.label
        family = row if tasks_with[row] > 1 else (task, entry.row.method)
        lines.setdefault((entry.group, entry.given, *family), []).append((task, entry))
    return list(lines.values())


def _named(line: list[Point]) -> tuple[str, list[str]]:
    """A line's name, and what tells each of its points from the others."""
    labels = [entry.label for _, entry in line]
    if len(set(labels)) == 1:
        name, words = labels[0], [task.split() for task, _ in line]
    else:
        name, words = "", [label.split() for label in labels]
    alike = takewhile(lambda each: len(set(each)) == 1, zip(*words, strict=False))
    shared = [word for word, *_ in alike]
    variants = [" ".join(each[len(shared) :]) for each in words]
    return name or " ".join(shared) or str(line[0][1].row.method), variants
