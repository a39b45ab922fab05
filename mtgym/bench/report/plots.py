"""The forest plot of gains, and what all plots share."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, SHAPED, TEACHER, Entry, Section
from mtgym.bench.report.tables import judged
from mtgym.data import printable

_COLOURS = {CONTROLS: "0.4", REWARDS_ONLY: "C0", SHAPED: "C2", TEACHER: "C4"}
_OTHER_COLOUR = "C1"
_LONGEST_LABEL = 60
_DPI = 130
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def forest_plot(section: Section) -> Figure:
    """Both checkpoints are measured from the control of `last`, so that they share a zero."""
    lines = sum(len(entries) + 1 for entries in section.groups.values())
    figure = Figure(figsize=(8.5, 1.3 + 0.29 * lines), layout="constrained")
    axes, labels, headings = figure.subplots(), list[str](), set[int]()
    for group, entries in section.groups.items():
        headings.add(len(labels))
        labels.append(judged(group, entries))
        for entry in entries:
            _draw_gain(axes, entry, len(labels), group_colour(group))
            labels.append(entry.label)
    axes.set_yticks(range(lines), map(as_label, labels))
    for line in headings:
        axes.get_yticklabels()[line].set(fontweight="bold", fontsize="small")
    ruled(axes, lines, headings)
    axes.set_xlabel("gain in test BLEU, with its 95% interval")
    figure.suptitle(as_label(section.title))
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


def ruled(axes: Axes, lines: int, headings: Iterable[int]) -> None:
    """Rule a panel that has a line for each row, with a grey band behind each heading."""
    for line in headings:
        axes.axhspan(line - 0.5, line + 0.5, color="0.94", zorder=0)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_ylim(max(lines, 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right", "left"]].set_visible(False)


def group_colour(group: str) -> str:
    return _COLOURS.get(group, _OTHER_COLOUR)


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as a png, pdf or svg file."""
    content = io.BytesIO()
    # Publishers refuse matplotlib's default, Type 3 fonts.
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if engine := figure.get_layout_engine():  # while it has one, saving draws it twice
            figure.set_dpi(_DPI)
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(content, format=kind, dpi=_DPI, metadata=_UNDATED.get(kind))
    return content.getvalue()


def as_label(text: str) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    text = printable(text)
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return short.replace("$", r"\$")
