"""Forest plots of gains and of a leaderboard, and what all plots share."""

import io
import warnings
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, SHAPED, TEACHER, Entry, Section
from mtgym.bench.report.leaderboard import Leaderboard
from mtgym.bench.report.tables import judged
from mtgym.data import printable

_COLOURS = {CONTROLS: "0.4", REWARDS_ONLY: "C0", SHAPED: "C2", TEACHER: "C4", "": "C1"}
_LONGEST_LABEL = 60
_DPI = 130
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
_NAN = float("nan")


class _Mark(NamedTuple):
    """What a row shows in one panel."""

    text: str = ""
    mean: float = _NAN
    margin: float = 0.0
    best: float = _NAN


def forest_plot(section: Section) -> Figure:
    """Draw each row's gain over its control."""
    groups = {
        judged(group, entries): {entry.label: [_gain(entry)] for entry in entries}
        for group, entries in section.groups.items()
    }
    caption = (
        "Gain in test BLEU of the last checkpoint, with its 95% interval.\n"
        "Diamonds: the best on dev. * p < 0.05, Holm-corrected."
    )
    return _forest(section.title, caption, [""], groups)


def _gain(entry: Entry) -> _Mark:
    """Both checkpoints are measured from the control of `last`, so that they share a zero."""
    if not entry.scored:
        return _Mark(entry.absence)
    last, best = (entry.score(checkpoint, "bleu").mean for checkpoint in ("last", "best"))
    if (gain := entry.gain("last", "bleu")) is None:  # it is that control, or there is none
        zero = 0.0 if entry.against else _NAN
        return _Mark(f"{last:.1f}", zero, best=zero + best - last)
    text = f"{last:.1f}  ({gain.mean:+z.1f}{'*' * entry.is_significant('last', 'bleu')})"
    return _Mark(text, gain.mean, gain.margin or 0, gain.mean + best - last)


def leaderboard_plot(board: Leaderboard) -> Figure:
    """Draw each row's share of the gap. The warm start and the skyline are the scale's ends."""

    def mark(scope: str, group: str, label: str) -> _Mark:
        share, text = board.share(scope, label), board.letters[scope, group].get(label, "")
        return _Mark(text, share.mean, share.margin or 0) if share else _Mark()

    entries = (entry for each in board.entries.values() for entry in each.values())
    ends = {entry.label for entry in entries if entry.row.role in ("start", "skyline")}
    groups = {
        group: {row: [mark(s, group, row) for s in board.scopes] for row in rows if row not in ends}
        for group, rows in sorted(board.groups.items(), key=lambda each: each[0] == CONTROLS)
        if not ends >= {*rows}
    }
    caption = (
        "Share of the gap from warm start to skyline, with its 95% interval.\n"
        "Methods that share no letter differ."
    )
    figure = _forest(board.title, caption, list(board.scopes), groups)
    for axes in figure.axes:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _forest(
    title: str, caption: str, panels: list[str], groups: dict[str, dict[str, list[_Mark]]]
) -> Figure:
    """Draw a line for each group's heading and for each of its rows, with a mark in each panel."""
    lines = sum(len(rows) + 1 for rows in groups.values())
    figure = Figure(figsize=(max(8.5, 2.6 + 2.6 * len(panels)), 1.4 + 0.28 * lines))
    grid, line = figure.subplots(1, len(panels), squeeze=False)[0], 0
    for group, rows in groups.items():
        colour = next(colour for name, colour in _COLOURS.items() if group.startswith(name))
        places = range(line + 1, line + 1 + len(rows))
        for place, label in enumerate([group, *rows], line):
            _beside(grid[0], place, label, is_left=True, is_bold=place == line)
        for axes, marks in zip(grid, zip(*rows.values(), strict=True), strict=True):
            texts, means, margins, bests = zip(*marks, strict=True)
            axes.axhspan(line - 0.5, line + 0.5, color="0.94", zorder=0)
            axes.errorbar(means, places, xerr=margins, fmt="o", ms=5, color=colour)
            axes.plot(bests, [each + 0.27 for each in places], "D", color=colour, ms=4, mfc="white")
            for place, text in zip(places, texts, strict=True):
                _beside(axes, place, text)
        line = places.stop
    for axes, panel in zip(grid, panels, strict=True):
        axes.set(yticks=[], ylim=(max(lines, 1) - 0.5, -0.5))
        axes.set_title(as_label(panel), fontsize="medium", y=1)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        axes.grid(axis="x", alpha=0.3)
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle(as_label(title), y=0.995)
    figure.supxlabel(caption, size=10)
    return figure


def _beside(axes: Axes, line: int, text: str, is_left: bool = False, is_bold: bool = False) -> None:
    """Write in a panel's margin. Tick labels would take several times as long to draw."""
    x, side = (-0.02, "right") if is_left else (1.02, "left")
    look = {"ha": side, "va": "center", "size": 10, "weight": "bold" if is_bold else "normal"}
    axes.text(x, line, as_label(text), look, transform=axes.get_yaxis_transform())


def rendered(figure: Figure, *kinds: str) -> list[bytes]:
    """Lay the figure out once, and return it as a file of each kind: png, pdf or svg."""
    files = [io.BytesIO() for _ in kinds]
    # Publishers refuse matplotlib's default, Type 3 fonts.
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.set_dpi(_DPI)
        figure.tight_layout(pad=0.8)
        figure.set_layout_engine(None)
        for file, kind in zip(files, kinds, strict=True):
            figure.savefig(file, format=kind, dpi=_DPI, **_SAVING[kind])
    return [file.getvalue() for file in files]


def as_label(text: str) -> str:
    """Shorten a text, and escape dollar signs, between which matplotlib would read a formula."""
    text = printable(text)
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return short.replace("$", r"\$")
