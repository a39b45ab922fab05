"""Writing the report's folder."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import jinja2
from matplotlib import rc_context, rcParams
from matplotlib.figure import Figure

from mtgym.bench.report import formats, tables
from mtgym.bench.report.analysis import Section, sharing_a_test
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.curves import Look, learning_curves, trade_off
from mtgym.bench.report.leaderboard import Leaderboard, leaderboards
from mtgym.bench.report.leaderboard_views import chances_tables, ranking_table
from mtgym.bench.report.own_files import require_own, write_own
from mtgym.bench.report.plots import as_label, forest_plot, leaderboard_plot, rendered
from mtgym.bench.report.records import records
from mtgym.bench.results import Results
from mtgym.data import printable
from mtgym.errors import require

FORMAT_VERSION = 2
PAGE = "index.html"

_LEDGER = ".written"
_FILE_NAME = re.compile(
    r"(forest|curves|leaderboard|trade-off|gold)-\d+(-test\d+)?(-(beam|decoding)\d+)?\.(png|pdf)"
    r"|(runs|scores|gains|pairs|curves|logged|sentences|shares|duels)\.csv"
    r"|(tables|sentences)\.(md|tex)|index\.html|report\.json"
)
_Block = tables.Table | tuple[str, Figure]
"""A table, or a figure with the name of its files."""


def require_ours(folder: Path) -> list[Path]:
    """Return the files that a report in this folder replaces. Raise unless mtgym wrote them all."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. A report needs a folder.")
    paths = [path for path in sorted(folder.glob("*")) if _FILE_NAME.fullmatch(path.name)]
    with suppress(OSError, ValueError, LookupError, TypeError):
        about = json.loads((folder / "report.json").read_bytes())
        if about["format"] == 1 and "mtgym" in about["versions"]:  # it kept no ledger
            return paths
    require_own(folder / _LEDGER, paths)
    return paths


# Its small font files take a third of the time to embed in a PDF. The user's font fills any gaps.
@rc_context({"font.family": ["STIXGeneral", *rcParams["font.family"]], "font.size": 11})
def write_report(
    results: Results,
    sections: list[Section],
    folder: Path,
    wanted: float = tables.WANTED_DIFFERENCE,
) -> None:
    """Write the page, its tables and plots, and every figure as CSV and JSON."""
    boards, outputs = leaderboards(sections), dict[str, bytes]()
    page = []
    for title, blocks in _parts(results, sections, boards, wanted):
        shown: list[tables.Table | dict[str, str]] = []
        page.append((title, shown))
        for block in blocks:
            if isinstance(block, tuple):
                name, figure = block
                png, outputs[f"{name}.pdf"] = rendered(figure, "png", "pdf")
                outputs[f"{name}.png"] = png
                shown.append({"name": name, "png": base64.b64encode(png).decode()})
            elif block.groups:
                shown.append(block)
    every = (block for _, blocks in page for block in blocks if isinstance(block, tables.Table))
    figures = [table for table in every if table.text_columns < len(table.headings)]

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
        PAGE: _template().render(results=results, summary=summary, cautions=notes, page=page),
        "tables.md": formats.markdown(results.title, [summary, *notes], figures),
        "tables.tex": formats.latex([summary, *notes], figures),
        "report.json": formats.to_json(about | flat),
        **{f"{name}.csv": formats.to_csv(rows) for name, rows in flat.items()},
    }
    outputs |= {name: text.encode() for name, text in texts.items()}
    for path in require_ours(folder):
        if path.name not in outputs:
            path.unlink()  # of an earlier configuration
    folder.mkdir(exist_ok=True)
    write_own(folder / _LEDGER, {folder / name: content for name, content in outputs.items()})


def _parts(
    results: Results, sections: list[Section], boards: list[Leaderboard], wanted: float
) -> Iterator[tuple[str, list[_Block]]]:
    """The page's headings, each with what stands under it."""
    for number, board in enumerate(boards, 1):
        picture = f"leaderboard-{number}", leaderboard_plot(board)
        yield board.title, [picture, ranking_table(board), *chances_tables(board)]
    for number, alike in enumerate(sharing_a_test(sections) if results.curve else (), 1):
        if (x := results.curve["against"]) in {name for each in alike for name in each.statistics}:
            figure = trade_off(alike, x, "bleu", Look(width=8))
            yield f"BLEU against {x}: {alike[0].title}", [(f"trade-off-{number}", figure)]
    for section in sections:
        name, is_first = _plot_name(results, section)
        blocks: list[_Block] = [
            (f"forest-{name}", forest_plot(section)),
            tables.scores_table(section, wanted),
            tables.costs_table(section, results.logged),
            tables.pairs_table(section),
            tables.gains_table(section),
        ]
        yield section.title, [*blocks, *(_of_training(results, section, name) if is_first else ())]


def _of_training(results: Results, section: Section, name: str) -> Iterator[_Block]:
    """What is the same in all of a task's sections."""
    figure = learning_curves(section, [("episodes", "dev_bleu"), ("seconds", "dev_bleu")], Look())
    title = f"{as_label(section.task.label)}: means over seeds, with 95% intervals"
    figure.suptitle(title, y=0.995)
    yield f"curves-{name}", figure
    if gold := results.gold:
        x = "episodes" if section.task.env else "dev_kl"  # there is no warm start to move from
        labels = {"dev_reward": "proxy: dev reward", f"dev_{gold}": f"gold: dev {gold}"}
        views = [(x, y) for y in labels]
        yield f"gold-{name}", learning_curves(section, views, Look(labels=labels), gold)
        yield tables.gold_table(section, gold)
    yield tables.choices_table(section, results.select_by)
    yield tables.sentences_table(section)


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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["printable"] = printable
    return environment.get_template("page.html")
