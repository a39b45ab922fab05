"""Forest plots of a task's gains and of a method's profile, and what all plots share."""

import io
import textwrap
import warnings
from collections.abc import Collection, Sequence
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from mtgym.bench.report.analysis import Section
from mtgym.bench.report.entries import Entry
from mtgym.bench.report.tables import digits
from mtgym.data import printable

_LONGEST_LABEL = 60
_LINE = 0.19  # inches for a line of text
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
# STIX's small files embed quickly in a PDF, and the user's font fills any gaps. Publishers refuse
# matplotlib's default, Type 3 fonts.
styled = rc_context(
    {"font.family": ["STIXGeneral", *rcParams["font.family"]], "font.size": 10, "pdf.fonttype": 42}
)
_Line = tuple[str, Sequence[Entry]]
"""A line of a forest: a heading with no entry, one entry, or a crowd of unnamed ones."""


def forest_plot(section: Section) -> Figure:
    """Draw each row's gain over its control."""
    lines: list[_Line] = []
    for heading, entries in section.rankings.items():
        lines += [(heading, []), *((entry.name, [entry]) for entry in entries)]
    return _forest([(section, lines)], 7.5, "")


def profile_plot(
    tracks: Sequence[Section],
    labels: Collection[str] = (),
    suite: str = "",
    width: float = 4.2,
) -> Figure:
    """Draw some methods among their rivals on each task: by default, those that lead on any."""
    leaders = {ranked[0].label for each in tracks for ranked in each.rivals[:1]}
    labels, panels = labels or tracks[0].only or leaders, []
    for section in tracks:
        lines: list[_Line] = []
        for number, ranked in enumerate(section.rivals):
            if named := [(entry.name, [entry]) for entry in ranked if entry.row.label in labels]:
                lines += [(f"Ranked apart: sees {ranked[0].given}", [])] * bool(number) + named
                lines += [(f"all {len(ranked)}", ranked)] * (len(ranked) > len(named))
        panels.append((section, lines or [("not entered", [])]))
    return _forest(panels, width, f"The suite {suite}. " * bool(suite))


@styled
def _forest(panels: Sequence[tuple[Section, list[_Line]]], width: float, source: str) -> Figure:
    """Stack a panel for each section, with labels on the left and scores on the right."""
    caption = (
        f"{source}Dots: test gain over the strongest control, with its 95% interval; blue if "
        "clear; a triangle lies beyond the axis. Right: the score. "
        "Methods that see the same differ if they share no letter."
    )
    named = [(text, each[0]) for _, lines in panels for text, each in lines if len(each) == 1]
    left = max([0.5, *(inches(as_label(text)) for text, _ in named)]) + 0.15
    right = max((inches(_score(entry)) for _, entry in named), default=0) + 0.15
    width = max(width, left + right + 1.2)
    caption += " † Departs from its paper." * any(entry.row.departure for _, entry in named)
    footer, *questions = (
        textwrap.wrap(printable(text).replace("$", r"\$"), int(16 * width))
        for text in (caption, *(section.task.question for section, _ in panels))
    )
    heights = [
        (0.1 + _LINE * (1 + len(question)), _LINE * max(len(lines), 1), 0.28)
        for question, (_, lines) in zip(questions, panels, strict=True)
    ]
    figure, grid = sheet(width, heights, left, right, footer=0.1 + _LINE * len(footer))
    figure.text(0.08 / width, 0.05 / figure.get_figheight(), "\n".join(footer), size=9, va="bottom")
    for (axes,), question, (section, lines) in zip(grid, questions, panels, strict=True):
        span = width - left - right
        margin, beside = (0.08 - left) / span, 0.06 / span
        title = f"{section.title}: gain in {section.unit}"
        for place, text in enumerate([as_label(title), *question], -1 - len(question)):
            _write(axes, margin, place - 0.15, text, weight=400 if text in question else 700)
        for place, (text, entries) in enumerate(lines):
            if not entries:
                _write(axes, margin, place, as_label(text), weight=700, backgroundcolor="white")
                continue
            _write(axes, -beside, place, as_label(text), ha="right")
            _write(axes, 1 + beside, place, _score(entries[0]) * (len(entries) == 1))
        _mark(axes, lines)
    return figure


def _mark(axes: Axes, lines: list[_Line]) -> None:
    """Draw each entry's gain, with its interval if it has its line to itself."""
    marks = []
    for place, (_, entries) in enumerate(lines):
        for entry in (each for each in entries if each.against):
            gain, is_alone = entry.gain(), len(entries) == 1  # the strongest control has no gain
            mean, margin = (gain.mean, (gain.margin or 0) * is_alone) if gain else (0, 0)
            colour = "#99999980" if not is_alone else "C0" if entry.beats_controls else "0.35"
            marks.append((place, mean, mean - margin, mean + margin, colour))
    # One collapsed rival would squeeze all the others into a point, so it goes to the edge.
    edge = -max((high for *_, high, _ in marks), default=0)
    if far := [m for m in marks if m[1] < 3 * edge < 0 and len(lines[m[0]][1]) > 1]:
        axes.scatter([edge] * len(far), [m[0] for m in far], 22, "0.6", marker="<", linewidths=0)
    if marks := [each for each in marks if each not in far]:
        places, means, lows, highs, colours = zip(*marks, strict=True)
        axes.hlines(places, lows, highs, colours, zorder=2)
        axes.scatter(means, places, 22, colours, linewidths=0, zorder=2)
    axes.set(yticks=[], ylim=(max(len(lines), 1) - 0.5, -0.5))
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _score(entry: Entry) -> str:
    if not entry.scored:
        return ""
    mean = entry.answer.scores.mean()
    return f"{mean:z.{digits(entry.task.ranked_by)}f} {entry.letters}".strip()


def _write(axes: Axes, x: float, line: float, text: str, **look: Any) -> None:
    """Write beside a panel. Tick labels would take several times as long to draw."""
    axes.text(x, line, text, va="center", transform=axes.get_yaxis_transform(), **look)


def sheet(
    width: float,
    heights: Sequence[tuple[float, float, float]],
    left: float,
    right: float,
    columns: int = 1,
    footer: float = 0,
) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure and its rows of panels, laid out in inches, which is quicker than fitting.

    Args:
        heights: For each row, the space above its panels, their height, and the space below.
        left: The space to the left of each panel, as `right` is on its other side.
    """
    top = total = sum(map(sum, heights)) + footer
    figure, grid = Figure(figsize=(width, total), dpi=130 if width > 5 else 200), []
    for above, height, below in heights:
        xs = (column / columns + left / width for column in range(columns))
        y, size = (top - above - height) / total, 1 / columns - (left + right) / width
        grid.append([figure.add_axes((x, y, size, height / total)) for x in xs])
        top -= above + height + below
    return figure, grid


@styled
def rendered(figure: Figure, *kinds: str) -> list[bytes]:
    """Return the figure as a file of each kind: png, pdf or svg."""
    files = [io.BytesIO() for _ in kinds]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of missing glyphs
        for file, kind in zip(files, kinds, strict=True):
            figure.savefig(file, format=kind, **_SAVING[kind])
    return [file.getvalue() for file in files]


def inches(text: str, size: float = 10) -> float:
    """Return the width of a line of text."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        font = FontProperties(size=size)
        return float(TextToPath().get_text_width_height_descent(text, font, False)[0]) / 72


def as_label(text: str) -> str:
    """Shorten a text, and escape dollar signs, between which matplotlib would read a formula."""
    text = printable(text)
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return short.replace("$", r"\$")
