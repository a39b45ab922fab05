"""`mtgym plot`."""

import math
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from tyro.conf import Positional

from mtgym.bench.report.analysis import Section, analyse, require_rows
from mtgym.bench.report.curves import Band, learning_curves
from mtgym.bench.report.own_files import OwnFiles
from mtgym.bench.report.plots import rendered
from mtgym.bench.report.trade_off import on_test, trade_off
from mtgym.bench.results import load_results
from mtgym.cli import parse
from mtgym.data import printable
from mtgym.errors import require, unknown_name

_KINDS = ("pdf", "png", "svg")
_INCHES = 2, 40


@dataclass(frozen=True)
class Options:
    """Plot a benchmark's learning curves, or a test score against an episode statistic."""

    folder: Positional[Path]
    """The output folder of `mtgym bench`, or the results.json.xz file in it."""
    x: str = "episodes"
    """What the x-axis shows: episodes, seconds or any logged value. A test metric or an episode
    statistic, such as dal, gives each row a point in place of a curve."""
    y: str | None = None
    """What the y-axis shows. For curves any logged value, such as dev_reward or dev_kl, and by
    default dev_bleu. For points a test metric or an episode statistic, and by default bleu."""
    band: Band = "interval"
    """The shaded band around the mean over seeds: its 95% confidence interval, or the range from
    the lowest seed to the highest."""
    width: float = 6.0
    """The figure's width in inches, from 2 to 40."""
    label: tuple[str, ...] = ()
    """OLD=NEW renames a curve, a panel or an axis, and OLD= hides it. OLD may itself hold =."""
    task: tuple[str, ...] = ()
    """The label of the task to plot, if the benchmark has several. Points may be of several tasks
    that share their test set."""
    only: tuple[str, ...] = ()
    """Plot only the row with this label. May be repeated."""
    out: Path = Path("curves.pdf")
    """The file to write, ending in .pdf, .png or .svg. It may replace only an earlier plot."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "plot", arguments)
    out = options.out.expanduser()
    kind = out.suffix[1:].lower()
    require(kind in _KINDS, f"--out must end in .pdf, .png or .svg, got {out.name}.")
    least, most = _INCHES
    require(least <= options.width <= most, f"width must be from {least} to {most} inches.")
    own = OwnFiles(out.with_name(f".{out.name}.written.json"))
    own.require([out])
    results = load_results(options.folder).of_tasks(options.task)
    require(bool(results.tasks), "The results hold no finished run.")
    require_rows(results, options.only)
    firsts: dict[str, Section] = {}
    for section in analyse(results):
        firsts.setdefault(section.task.label, section)
    own.write({out: rendered(_figure(list(firsts.values()), options), kind)})
    print(printable(f"Saved {out}"))


def _figure(sections: list[Section], options: Options) -> Figure:
    rows = [row for section in sections for row in section.task.rows]
    hidden = {row.label: "" for row in rows if options.only and row.label not in options.only}
    tested = {name for s in sections for entry in s.entries for name in on_test(entry)}
    logged = {
        name
        for row in rows
        for each in row.runs
        for name, values in each.curve.items()
        if any(value is not None and math.isfinite(value) for value in values)
    }
    x = options.x
    has_points = x not in ("episodes", "seconds") and {x, options.y or "bleu"} <= tested
    y = options.y or ("bleu" if has_points else "dev_bleu")
    for name in () if has_points else (x, y):
        if name not in logged | tested:
            raise unknown_name("axis", name, logged | tested)
    require(
        has_points or {x, y} <= logged,
        f"Cannot plot {y} against {x}. Choose both from test ({', '.join(sorted(tested))}), or "
        f"both from training ({', '.join(sorted(logged))}).",
    )
    tasks = [section.task.label for section in sections]
    # Scores on different test sets, or by differently set metrics, do not share an axis.
    tests = {s.task.tests[s.test].identity for s in sections}
    require(len(tests if has_points else tasks) == 1, f"Choose a --task: {', '.join(tasks)}.")
    known = [*(row.label for row in rows), *(g for s in sections for g in s.groups), x, y]
    known += [row.label.partition(" ")[0] for row in rows if has_points]  # as lines are named
    labels = dict(_renaming(text, known) for text in options.label) | hidden
    if has_points:
        return trade_off(sections, x, y, band=options.band, width=options.width, labels=labels)
    return learning_curves(
        sections[0], (x,), y, band=options.band, width=options.width, labels=labels
    )


def _renaming(text: str, known: list[str]) -> tuple[str, str]:
    """A row's own label may hold an equals sign, so the longest that fits is meant."""
    old = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
    if old is None:
        raise unknown_name("OLD in --label OLD=NEW:", text.rpartition("=")[0] or text, known)
    return old, text[len(old) + 1 :]
