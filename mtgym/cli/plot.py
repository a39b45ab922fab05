"""`mtgym plot`."""

from dataclasses import dataclass, replace
from pathlib import Path

from matplotlib.figure import Figure
from tyro.conf import Positional

from mtgym.bench.report.analysis import Section, analyse, sharing_a_test
from mtgym.bench.report.curves import Band, Look, learning_curves, trade_off
from mtgym.bench.report.entries import dev_name, grouped
from mtgym.bench.report.own_files import require_own, write_own
from mtgym.bench.report.plots import profile_plot, rendered
from mtgym.bench.report.profile import first_sections
from mtgym.bench.results.storage import load_results
from mtgym.cli import parse
from mtgym.data import printable
from mtgym.errors import require, unknown_name

_KINDS = ("pdf", "png", "svg")
_INCHES = 2, 40


@dataclass(frozen=True)
class Options:
    """Plot a benchmark's learning curves, a test score against a statistic, or a profile."""

    folder: Positional[Path]
    """The output folder of `mtgym bench`, or the results.json.xz file in it."""
    x: str = "episodes"
    """What the x-axis shows: episodes, seconds or any logged value. A test metric or an episode
    statistic, such as dal, gives each row a point in place of a curve."""
    y: str | None = None
    """What the y-axis shows. For curves any logged value, such as dev_reward or dev_kl, and by
    default what ranks the task. For points a test metric or a statistic, by default bleu."""
    band: Band = "interval"
    """The shaded band around the mean over seeds: its 95% confidence interval, or the range from
    the lowest seed to the highest."""
    width: float = 3.3
    """The figure's width in inches, from 2 to 40. The default fits a paper's column. From 5,
    points are named too."""
    label: tuple[str, ...] = ()
    """OLD=NEW renames a curve, a panel or an axis, and OLD= hides it. OLD may itself hold =."""
    task: tuple[str, ...] = ()
    """The label of the task to plot, if the benchmark has several. Points may be of several tasks
    that share their test set."""
    only: tuple[str, ...] = ()
    """Plot only the row with this label. May be repeated."""
    profile: bool = False
    """Draw the methods that --only names among their rivals on each task, in place of curves."""
    out: Path = Path("curves.pdf")
    """The file to write, ending in .pdf, .png or .svg. It may replace only an earlier plot."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "plot", arguments)
    out = options.out.expanduser()
    kind = out.suffix[1:].lower()
    require(kind in _KINDS, f"--out must end in .pdf, .png or .svg, got {out.name}.")
    least, most = _INCHES
    require(least <= options.width <= most, f"width must be from {least} to {most} inches.")
    require_own(ledger := out.with_name(f".{out.name}.written"), [out])
    results = load_results(options.folder).of_tasks(options.task, options.only)
    require(bool(results.tasks), "The results hold no finished run.")
    sections = first_sections(analyse(replace(results, decodings=results.decodings[:1])))
    if options.profile:
        figure = profile_plot(sections, options.only, results.suite, options.width)
    else:
        figure = _figure(sections, options)
    write_own(ledger, {out: rendered(figure, kind)[0]})
    print(printable(f"Saved {out}"))


def _figure(sections: list[Section], options: Options) -> Figure:
    rows = [row for section in sections for row in section.rows]
    tested = {name for section in sections for entry in section.entries for name in entry.on_test}
    curves = (each for row in rows for run in row.runs for each in run.curve.items())
    logged = {name for name, values in curves if {*values} != {None}}
    x = options.x
    has_points = x not in ("episodes", "seconds") and {x, options.y or "bleu"} <= tested
    y = options.y or ("bleu" if has_points else dev_name(sections[0].task))
    require(
        has_points or {x, y} <= logged,
        f"Cannot plot {y} against {x}. Choose both from test ({', '.join(sorted(tested))}), or "
        f"both from training ({', '.join(sorted(logged))}).",
    )
    require(
        len(sharing_a_test(sections) if has_points else sections) == 1,
        f"Choose a --task: {', '.join(section.task.label for section in sections)}.",
    )
    known = {x, y, *grouped(rows), *(name for row in rows for name in (row.label, row.family))}
    hidden = {row.label: "" for row in rows if options.only and row.label not in options.only}
    labels = dict(_renaming(text, known) for text in options.label) | hidden
    look = Look(options.band, options.width, labels)
    if has_points:
        return trade_off(sections, x, y, look)
    return learning_curves(sections[0], [(x, y)], look)


def _renaming(text: str, known: set[str]) -> tuple[str, str]:
    """Split OLD=NEW at the longest known OLD, since a label may itself hold an equals sign."""
    old = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
    if old is None:
        raise unknown_name("OLD in --label OLD=NEW:", text.rpartition("=")[0] or text, known)
    return old, text[len(old) + 1 :]
