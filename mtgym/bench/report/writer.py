"""Writing the report's folder."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from mtgym.bench.report import formats, profile, tables
from mtgym.bench.report.analysis import Section, sharing_a_test
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.curves import Look, learning_curves, trade_off
from mtgym.bench.report.entries import dev_name
from mtgym.bench.report.own_files import require_own, write_own
from mtgym.bench.report.plots import forest_plot, profile_plot, rendered
from mtgym.bench.report.records import records
from mtgym.bench.results import Results
from mtgym.data import printable
from mtgym.errors import require

FORMAT_VERSION = 3
PAGE = "index.html"

_LEDGER = ".written"
_FILE_NAME = re.compile(  # with those of earlier releases
    r"(forest|curves|leaderboard|trade-off|gold)-\d+(-test\d+)?(-(beam|decoding)\d+)?\.(png|pdf)"
    r"|(runs|scores|gains|pairs|curves|logged|sentences|shares|duels|tries)\.csv"
    r"|(tables|sentences)\.(md|tex)|profile\.(png|pdf)|index\.html|report\.json"
)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)
_TEMPLATES.filters["printable"] = printable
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


def write_report(
    results: Results,
    sections: list[Section],
    folder: Path,
    wanted: float = tables.WANTED_DIFFERENCE,
    entrants: Sequence[str] = (),
) -> None:
    """Write the page, its tables and plots, and every figure as CSV and JSON."""
    outputs, page = dict[str, bytes](), []
    for title, blocks in _parts(results, sections, wanted, entrants):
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
    figures = [table for table in every if "reference" not in table.headings[: table.text_columns]]

    summary, notes = tables.summary(results), list(cautions(results))
    flat = records(sections)
    about = {
        "format": FORMAT_VERSION,
        "title": results.title,
        "suite": results.suite,
        "seeds": results.seeds,
        "versions": results.versions,
        "signatures": {
            task.label: {name: metric.signature for name, metric in test.metrics.items()}
            for task in results.tasks
            for test in list(task.tests.values())[:1]
        },
        "cautions": notes,
    }
    template = _TEMPLATES.get_template("page.html")
    texts = {
        PAGE: template.render(results=results, summary=summary, cautions=notes, page=page),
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
    results: Results, sections: list[Section], wanted: float, entrants: Sequence[str]
) -> Iterator[tuple[str, list[_Block]]]:
    """Yield the page's headings, each with what stands under it."""
    tracks = profile.first_sections(sections)
    named = [*entrants, results.baseline or ""] if entrants else []
    is_drawn = len(tracks) > 1 or (tracks and entrants)
    picture = [("profile", profile_plot(tracks, named, results.suite))] if is_drawn else []
    yield "Profile", [*picture, *profile.profile_tables(tracks)]
    for number, alike in enumerate(sharing_a_test(sections) if results.curve else (), 1):
        if any(results.curve["against"] in e.statistics for each in alike for e in each.entries):
            figure = trade_off(alike, x := results.curve["against"], "bleu", Look(width=8))
            yield f"BLEU against {x}: {alike[0].title}", [(f"trade-off-{number}", figure)]
    for section in sections:
        name, is_first = _plot_name(results, section), any(section is each for each in tracks)
        blocks: list[_Block] = [
            (f"forest-{name}", forest_plot(section)),
            tables.ranking_table(section, wanted),
            tables.scores_table(section),
            tables.costs_table(section, results.logged),
            tables.pairs_table(section),
        ]
        yield section.title, [*blocks, *(_of_training(results, section, name) if is_first else ())]


def _of_training(results: Results, section: Section, name: str) -> Iterator[_Block]:
    """Yield what is the same in all of a task's sections."""
    views = [(x, dev_name(section.task)) for x in ("episodes", "seconds")]
    yield f"curves-{name}", learning_curves(section, views, Look())
    if gold := results.gold:
        x = "episodes" if section.task.env else "dev_kl"  # there is no warm start to move from
        labels = {"dev_reward": "proxy: dev reward", f"dev_{gold}": f"gold: dev {gold}"}
        views = [(x, y) for y in labels]
        yield f"gold-{name}", learning_curves(section, views, Look(labels=labels), gold)
        yield tables.gold_table(section, gold)
    yield tables.choices_table(section, results.select_by)
    yield tables.sentences_table(section)


def _plot_name(results: Results, section: Section) -> str:
    """Return a section's part of a file's name."""
    task = [each.label for each in results.tasks].index(section.task.label)
    test = list(section.task.tests).index(section.test)
    decoding = results.decodings.index(section.decoding)
    beam = re.fullmatch(r"beam\((\d+)\)", section.decoding)
    search = (
        f"-beam{beam[1]}" if beam else f"-decoding{decoding + 1}" * (section.decoding != "greedy")
    )
    return f"{task + 1}{f'-test{test + 1}' * (test > 0)}{search}"
