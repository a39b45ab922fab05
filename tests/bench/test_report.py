"""The report of a saved benchmark, in which users' text must stay text."""

import csv
import json
import lzma
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.writer import write_report
from mtgym.bench.results import Example
from mtgym.bench.results.storage import FILE_NAME

FORMAT_1 = Path(__file__).parents[1] / "fixtures/benchmark-format-1"
HOSTILE = ("<script>alert(1)</script>", "=1+1", r"\input{x} $a_{$ ^^5c", 'a | *b* [c](d) & "e", %')


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A report with each of these texts as a label and as a sentence, and in all else."""
    results, everything = load_results(FORMAT_1), " ".join(HOSTILE)
    (task,) = results.tasks
    examples = tuple(
        Example(change="better", source=text, before=text, after=text, reference=text)
        for text in HOSTILE
    )
    mine = next(row for row in task.rows if row.label == "Mine")
    rows = [replace(mine, label=text, examples=examples) for text in HOSTILE]
    results = replace(
        results,
        title=everything,
        config=everything,
        logged=(everything,),
        failures={everything: everything + "\n" + r"\input{x}"},
        tasks=(replace(task, label=everything, rows=(task.rows[0], *rows)),),
    )
    folder = tmp_path_factory.mktemp("report")
    write_report(results, analyse(results), folder)
    return lambda name: (folder / name).read_text(encoding="utf-8")


def test_the_page_shows_text_as_text_and_needs_no_other_file(hostile):
    page = Page(hostile("index.html"))
    assert set(HOSTILE) <= set(page.texts)
    assert not page.tags & {"script", "link", "a"}
    assert len(page.links) == 2
    assert all(link.startswith("data:image/png") for link in page.links)


def test_markdown_shows_text_as_text(hostile):
    page = Page(MarkdownIt("commonmark").enable("table").render(hostile("tables.md")))
    assert set(HOSTILE) <= set(page.texts)
    assert not page.tags & {"script", "em", "a"}


def test_latex_holds_only_our_commands(hostile):
    text = hostile("tables.tex")
    assert r"\textbackslash{}input\{x\} \$a\_\{\$ \textasciicircum{}\textasciicircum{}5c" in text
    assert r"\input" not in text
    assert not set(text.replace(r"\width>", "")) & set("<>^")


@pytest.mark.parametrize("name", ["runs", "scores", "gains", "curves", "logged", "sentences"])
def test_no_cell_of_a_csv_file_is_a_formula(hostile, name):
    rows = list(csv.reader(hostile(f"{name}.csv").splitlines(), quoting=csv.QUOTE_NONNUMERIC))
    texts = {cell for row in rows for cell in row if isinstance(cell, str)}
    assert {"'=1+1", HOSTILE[3]} <= texts
    assert not any(re.match(r"\s*[-=+@]", text) for text in texts)


def test_json_keeps_the_text_exactly(hostile):
    text = hostile("report.json")
    assert "<" not in text
    assert {each["after"] for each in json.loads(text)["sentences"]} == set(HOSTILE)


def test_a_format_1_result_file_alone_gives_its_figures(tmp_path, cli):
    shutil.copy(FORMAT_1 / FILE_NAME, tmp_path)
    done = cli("report", tmp_path)
    assert (done.status, done.err) == (0, "")
    assert "warm start, beam 3" in done.out
    with (FORMAT_1 / "scores.csv").open() as saved, (tmp_path / "report/scores.csv").open() as new:
        for before, after in zip(csv.DictReader(saved), csv.DictReader(new), strict=True):
            assert after["method"] == before["method"]
            for metric in ("bleu", "chrf", "ter"):
                assert float(after[metric]) == pytest.approx(float(before[metric]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FORMAT_1 / FILE_NAME).read_bytes()[:-20], "damaged"),
        (lzma.compress(b'{"format": 1}'), "damaged"),
        (lzma.compress(b'{"format": 5}'), "Upgrade mtgym"),
    ],
    ids=["cut", "empty", "newer"],
)
def test_a_damaged_or_newer_result_file_is_refused(tmp_path, content, message):
    (tmp_path / FILE_NAME).write_bytes(content)
    with pytest.raises(MtgymError, match=message):
        load_results(tmp_path)


def test_the_commands_load_no_torch():
    code = "import sys, mtgym.cli.plot, mtgym.cli.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
