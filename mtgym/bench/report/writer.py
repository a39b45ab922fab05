"""Writing the report's folder."""

import base64
import json
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from mtgym.bench.report import formats, tables
from mtgym.bench.report.analysis import Section
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.curves import learning_curves
from mtgym.bench.report.leaderboard import leaderboards
from mtgym.bench.report.leaderboard_views import (
    chances_tables,
    leaderboard_plot,
    ranking_table,
    title_of,
)
from mtgym.bench.report.own_files import OwnFiles
from mtgym.bench.report.plots import as_label, forest_plot, rendered
from mtgym.bench.report.records import records
from mtgym.bench.results import Results
from mtgym.data import printable
from mtgym.errors import require

FORMAT_VERSION = 2
PAGE = "index.html"

_FILE_NAME = re.compile(
    r"(forest|curves|leaderboard)-\d+(-test\d+)?(-(beam|decoding)\d+)?\.(png|pdf)"
    r"|(runs|scores|gains|pairs|curves|logged|sentences|shares|duels)\.csv"
    r"|(tables|sentences)\.(md|tex)|index\.html|report\.json"
)


def require_ours(folder: Path) -> OwnFiles:
    """Raise if a report in this folder could replace a file that mtgym did not write."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. A report needs a folder.")
    own, paths = OwnFiles(folder / ".written.json"), _report_files(folder)
    with suppress(OSError, ValueError, LookupError, TypeError):
        about = json.loads((folder / "report.json").read_bytes())
        if about["format"] == 1 and "mtgym" in about["versions"]:  # it kept no ledger
            own.adopt(paths)
    own.require(paths)
    return own


def _report_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if _FILE_NAME.fullmatch(path.name)]


def write_report(
    results: Results,
    sections: list[Section],
    folder: Path,
    wanted: float = tables.WANTED_DIFFERENCE,
) -> None:
    outputs: dict[str, bytes] = {}
    parts: list[tuple[str, str, list[tables.Table], str | None, list[tables.Table]]] = []
    figures, sentences = [], []
    boards = leaderboards(sections)
    for number, board in enumerate(boards, 1):
        picture = _add_plot(outputs, f"leaderboard-{number}", leaderboard_plot(board))
        shown, folded = [ranking_table(board)], list(chances_tables(board))
        figures += shown + folded
        parts.append((title_of(board), picture, shown, None, folded))
    for section in sections:
        name, is_first = _plot_name(results, section)
        forest = _add_plot(outputs, f"forest-{name}", forest_plot(section))
        shown = [tables.scores_table(section, wanted), tables.costs_table(section, results.logged)]
        folded = [tables.pairs_table(section), tables.gains_table(section)]
        changed: list[tables.Table] = []
        curves = None
        is_tuned = any(entry.row.tuned_decoding == section.decoding for entry in section.entries)
        if is_first or (is_tuned and section.test == next(iter(section.task.tests))):
            figure = learning_curves(section)
            figure.suptitle(f"{as_label(section.task.label)}: means over seeds, with 95% intervals")
            curves = _add_plot(outputs, f"curves-{name}", figure)
        if is_first:
            folded.append(tables.choices_table(section, results.select_by))
            changed.append(tables.sentences_table(section))
        folded, changed = ([table for table in each if table.groups] for each in (folded, changed))
        figures += shown + folded
        sentences += changed
        parts.append((section.title, forest, shown, curves, folded + changed))

    summary, notes = tables.summary(results), list(cautions(results))
    flat = records(sections, boards)
    about = {
        "format": FORMAT_VERSION,
        "title": results.title,
        "seeds": results.seeds,
        "versions": results.versions,
        "signatures": {
            task.label: {name: metric.signature for name, metric in test.metrics.items()}
            for task in results.tasks
            for test in list(task.tests.values())[:1]
        },
        "cautions": notes,
    }
    texts = {
        PAGE: _template().render(results=results, summary=summary, cautions=notes, parts=parts),
        "tables.md": formats.markdown(results.title, [summary, *notes], figures),
        "tables.tex": formats.latex([summary, *notes], figures),
        "sentences.md": formats.markdown(results.title, [], sentences),
        "sentences.tex": formats.latex([], sentences),
        "report.json": formats.to_json(about | flat),
        **{f"{name}.csv": formats.to_csv(rows) for name, rows in flat.items()},
    }
    outputs |= {name: text.encode() for name, text in texts.items()}

    own = require_ours(folder)
    folder.mkdir(exist_ok=True)
    for path in _report_files(folder):
        if path.name not in outputs:
            path.unlink()  # of an earlier configuration
    own.write({folder / name: content for name, content in outputs.items()})


def _plot_name(results: Results, section: Section) -> tuple[str, bool]:
    """Its part of a file's name, and whether it is its task's first section."""
    task = [each.label for each in results.tasks].index(section.task.label)
    test = list(section.task.tests).index(section.test)
    decoding = results.decodings.index(section.decoding)
    beam = re.fullmatch(r"beam\((\d+)\)", section.decoding)
    search = (
        f"-beam{beam[1]}" if beam else f"-decoding{decoding + 1}" * (section.decoding != "greedy")
    )
    return f"{task + 1}{f'-test{test + 1}' * (test > 0)}{search}", test == decoding == 0


def _add_plot(outputs: dict[str, bytes], name: str, figure: Figure) -> str:
    """Returns the picture as a data URL."""
    outputs |= {f"{name}.{kind}": rendered(figure, kind) for kind in ("png", "pdf")}
    return "data:image/png;base64," + base64.b64encode(outputs[f"{name}.png"]).decode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["printable"] = printable
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
