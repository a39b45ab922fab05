"""`mtgym plot`."""

import math
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.curves import Band, learning_curves
from mtgym.bench.report.plots import rendered
from mtgym.bench.results import load_results
from mtgym.cli import parse
from mtgym.data import printable
from mtgym.errors import require, unknown_name
from mtgym.files import write_atomically

_KINDS = ("pdf", "png", "svg")
_INCHES = 2, 40


@dataclass(frozen=True)
class Options:
    """Plot a benchmark's learning curves to a PDF, PNG or SVG file."""

    folder: Positional[Path]
    """The output folder of `mtgym bench`, or the results.json.xz file in it."""
    x: str = "episodes"
    """What the x-axis shows: episodes, seconds, or any quantity that --y takes."""
    y: str = "dev_bleu"
    """What the y-axis shows: dev_bleu, dev_kl (the KL divergence to the initial model), or dev_NAME
    for the metric that the benchmark's select_by names."""
    band: Band = "interval"
    """The shaded band around the mean over seeds: its 95% confidence interval, or the range from
    the lowest seed to the highest."""
    width: float = 6.0
    """The figure's width in inches, from 2 to 40."""
    label: tuple[str, ...] = ()
    """OLD=NEW renames a curve, a panel or an axis, and OLD= hides it. OLD may itself hold =."""
    task: str | None = None
    """The label of the task to plot. It is needed if the benchmark has several."""
    out: Path = Path("curves.pdf")
    """The file to write, ending in .pdf, .png or .svg."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "plot", arguments)
    out = options.out.expanduser()
    kind = out.suffix[1:].lower()
    require(kind in _KINDS, f"--out must end in .pdf, .png or .svg, got {out.name}.")
    least, most = _INCHES
    require(least <= options.width <= most, f"width must be from {least} to {most} inches.")
    sections = {s.task.label: s for s in reversed(analyse(load_results(options.folder)))}
    require(bool(sections), "The results hold no finished run.")
    require(
        len(sections) == 1 or bool(options.task), f"Choose a --task: {', '.join(sorted(sections))}."
    )
    if options.task not in (None, *sections):
        raise unknown_name("task", options.task, sections)
    section = sections[options.task or next(iter(sections))]
    rows = section.task.rows
    figures = {
        name
        for row in rows
        for each in row.runs
        for name, values in each.curve.items()
        if any(value is not None and math.isfinite(value) for value in values)
    }
    for name in (options.x, options.y):
        if name not in figures:
            raise unknown_name("axis", name, sorted(figures))
    known = [*(row.label for row in rows), *section.groups, options.x, options.y]
    labels = dict(_renaming(text, known) for text in options.label)
    figure = learning_curves(
        section, (options.x,), options.y, band=options.band, width=options.width, labels=labels
    )
    write_atomically(out, rendered(figure, kind))
    print(printable(f"Saved {out}"))


def _renaming(text: str, known: list[str]) -> tuple[str, str]:
    """A row's own label may hold an equals sign, so the longest that fits is meant."""
    old = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
    if old is None:
        raise unknown_name("OLD in --label OLD=NEW:", text.rpartition("=")[0] or text, known)
    return old, text[len(old) + 1 :]
