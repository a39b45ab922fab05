"""The forest plot of gains, and the learning curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, SHAPED, Entry, Section
from mtgym.bench.report.tables import judged
from mtgym.data import printable

_COLOURS = {CONTROLS: "0.4", REWARDS_ONLY: "C0", SHAPED: "C2"}
_OTHER_COLOUR = "C1"
_LINE_STYLES = ("-", "--", ":", "-.")
_LONGEST_LABEL = 60
_AXES = {"episodes": "episodes", "seconds": "CPU seconds of training"}


def forest_plot(section: Section) -> Figure:
    """Both checkpoints are measured from the control of `last`, so that they share a zero."""
    lines = sum(len(entries) + 1 for entries in section.groups.values())
    figure = Figure(figsize=(8.5, 1.3 + 0.29 * lines), layout="constrained")
    axes, labels, headings = figure.subplots(), list[str](), set[int]()
    for group, entries in section.groups.items():
        headings.add(len(labels))
        labels.append(judged(group, entries))
        for entry in entries:
            _draw_gain(axes, entry, len(labels), _COLOURS.get(group, _OTHER_COLOUR))
            labels.append(entry.label)
    axes.set_yticks(range(lines), map(_label, labels))
    for line in headings:
        axes.get_yticklabels()[line].set(fontweight="bold", fontsize="small")
        axes.axhspan(line - 0.5, line + 0.5, color="0.94", zorder=0)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(ylim=(lines - 0.5, -0.5), xlabel="gain in test BLEU, with its 95% interval")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle(_label(section.title))
    keys = [
        Line2D([], [], color="0.2", marker="o", label="last checkpoint"),
        Line2D([], [], color="0.2", marker="D", ms=4, mfc="white", ls="", label="best on dev"),
        Line2D([], [], ls="", label="* p < 0.05, Holm-corrected"),
    ]
    figure.legend(handles=keys, loc="outside lower right", ncols=3, frameon=False, fontsize="small")
    return figure


def _draw_gain(axes: Axes, entry: Entry, line: int, colour: str) -> None:
    margin: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 9}
    if not entry.scored:
        axes.text(1.02, line, entry.absence, **margin)
        return
    last, best = (entry.score(checkpoint, "bleu").mean for checkpoint in ("last", "best"))
    gain = entry.gain("last", "bleu")
    mean, half = (gain.mean, gain.margin) if gain else (0.0, None)
    axes.errorbar(mean, line, xerr=half, fmt="o", color=colour, capsize=2)
    axes.plot(mean + best - last, line + 0.27, "D", color=colour, markersize=4, mfc="white")
    shown = f"  ({mean:+z.1f}{'*' * entry.is_significant('last', 'bleu')})" if gain else ""
    axes.text(1.02, line, f"{last:.1f}{shown}", **margin)


def learning_curves(section: Section) -> Figure:
    """A pair of panels for each group, with the controls in grey behind every one."""
    trained = {
        group: finished
        for group, entries in section.groups.items()
        if (finished := _one_for_each_row(entries))
    }
    controls = trained.pop(CONTROLS, [])
    shaped = {entry.row.method for entry in trained.get(SHAPED, [])}
    if shaped:  # beside the same methods without shaping
        trained[SHAPED] += [e for e in trained.get(REWARDS_ONLY, []) if e.row.method in shaped]
    trained = trained or {CONTROLS: []}
    heights = [max(2.8, 0.2 * (len(each) + len(controls)) + 0.6) for each in trained.values()]
    figure = Figure(figsize=(11, 0.4 + sum(heights)), layout="constrained")
    panels = figure.subplots(len(trained), 2, squeeze=False, sharey="row", height_ratios=heights)
    for pair, (group, entries) in zip(panels, trained.items(), strict=True):
        is_tuned = any(entry.row.tuned_decoding for entry in entries)
        styles = [
            *((e, f"C{i % 10}", _LINE_STYLES[i // 10 % 4]) for i, e in enumerate(entries)),
            # Their dev scores are greedy, and would flatter a beam.
            *((e, "0.5", _LINE_STYLES[1 + i]) for i, e in enumerate([] if is_tuned else controls)),
        ]
        for axes, (unit, name) in zip(pair, _AXES.items(), strict=True):
            curves = [_draw_curve(axes, unit, *style) for style in styles]
            axes.set_xlabel(name)
            axes.grid(alpha=0.3)
        pair[0].set_title(group + ", and fitted to dev" * is_tuned, loc="left", fontsize="medium")
        pair[0].set_ylabel("dev BLEU")
        pair[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        names = [_label(entry.row.label) for entry, _, _ in styles]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        pair[1].legend(curves, names, fontsize="small", **place)
    figure.suptitle(f"{_label(section.task.label)}: the mean over seeds, in the band of all seeds")
    return figure


def _one_for_each_row(entries: list[Entry]) -> list[Entry]:
    trained = (entry for entry in entries if entry.scored and entry.row.role != "start")
    return list({entry.row.label: entry for entry in trained}.values())


def _draw_curve(axes: Axes, unit: str, entry: Entry, colour: str, style: str) -> Line2D:
    """Seeds are evaluated at slightly different points. One that stops early keeps its score."""
    curves = [run.curve for run in entry.row.runs]
    points = max(len(curve["dev_bleu"]) for curve in curves)

    def padded(name: str) -> np.ndarray:
        values = (np.array(curve[name], float) for curve in curves)
        return np.array([np.pad(each, (0, points - len(each)), "edge") for each in values])

    grid = padded(unit).mean(axis=0)
    scores = padded("dev_bleu")
    axes.fill_between(grid, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.15, lw=0)
    return axes.plot(grid, scores.mean(axis=0), style, color=colour, marker=".")[0]


def _label(text: str) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    text = printable(text)
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return short.replace("$", r"\$")
