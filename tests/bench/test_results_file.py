"""The file to publish, its older formats, and the files that a report may replace."""

import json
import lzma
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.results.storage import FILE_NAME, save_results
from mtgym.data import load_task

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
FORMAT_2 = FIXTURES / "benchmark-format-2"


def stored(folder):
    return json.loads(lzma.decompress((folder / FILE_NAME).read_bytes()))


def examples(results):
    return [each for task in results.tasks for row in task.rows for each in row.examples]


@pytest.fixture
def undrawn(monkeypatch):
    """Skips the slow part of drawing."""
    monkeypatch.setattr("mtgym.bench.report.writer.rendered", lambda figure, *kinds: [b"1", b"2"])


def test_the_results_file_holds_no_test_sentence_but_the_folder_keeps_them(unbroken):
    text = json.dumps(stored(unbroken.out), ensure_ascii=False)
    test = load_task(unbroken.config.parent / "my corpus", "de-en").split("test")
    sentences = [*test.sources, *(each[0] for each in test.references)]
    assert [each for each in sentences if each in text] == []
    kept = examples(load_results(unbroken.out))
    assert kept and {each.source for each in kept} <= {*test.sources}
    assert [each for each in kept if json.dumps(each.after, ensure_ascii=False) in text] == []


def test_a_failures_message_is_not_published(tmp_path):
    results = replace(load_results(FORMAT_2), failures={"mine": "KeyError: 'Der Hund isst.'"})
    save_results(results, tmp_path)
    assert list(stored(tmp_path)["failures"]) == ["mine"]
    assert "Hund" not in json.dumps(stored(tmp_path))
    assert load_results(tmp_path) == results


def test_a_message_with_a_byte_that_is_no_text_survives_saving(tmp_path):
    results = replace(load_results(FORMAT_2), failures={"mine": "No file caf\udce9."})
    save_results(results, tmp_path)
    assert load_results(tmp_path) == results


def test_sentences_are_never_joined_to_other_results(tmp_path):
    save_results(load_results(FORMAT_2), tmp_path)
    shutil.copy(FIXTURES / "benchmark-format-3" / FILE_NAME, tmp_path)
    assert examples(load_results(tmp_path)) == []


def test_a_new_folder_gets_sentences_only_when_asked(tmp_path, cli, undrawn):
    assert cli("report", FORMAT_2, "--out", tmp_path / "plain").status == 0
    assert "Der " not in json.dumps(stored(tmp_path / "plain"))
    assert not any(b"Der " in path.read_bytes() for path in tmp_path.glob("plain/report/*"))
    assert cli("report", FORMAT_2, "--out", tmp_path / "whole", "--sentences").status == 0
    assert len(examples(load_results(tmp_path / "whole"))) == 10
    assert "Der " in (tmp_path / "whole/report/sentences.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("number", [1, 2, 3])
def test_each_format_opens_whole_and_survives_saving(number, tmp_path):
    old = stored(folder := FIXTURES / f"benchmark-format-{number}")
    results = load_results(folder)
    assert (old["format"], results.format) == (number, 3)
    for before, after in zip(old["tasks"][0]["rows"], results.tasks[0].rows, strict=True):
        assert before["examples"] == [vars(each) for each in after.examples]
        for saved, run in zip(before["runs"], after.runs, strict=True):
            assert saved["curve"] == {name: list(each) for name, each in run.curve.items()}
            assert saved.get("episode_statistics", {}) == run.episode_statistics
    save_results(results, tmp_path)
    assert load_results(tmp_path) == results


def test_a_value_of_the_wrong_type_is_named_in_one_line(tmp_path):
    content = stored(FORMAT_2)
    content["tasks"][0]["rows"][1]["runs"][0]["seed"] = "first"
    (tmp_path / FILE_NAME).write_bytes(lzma.compress(json.dumps(content).encode()))
    with pytest.raises(MtgymError, match=r"\A.*damaged \(tasks.0.rows.1.runs.0.seed: .*\Z"):
        load_results(tmp_path)


def test_stored_results_quote_no_corpus_but_tatoeba():
    for folder in ROOT.glob("benchmarks/results/*"):
        for task in stored(folder)["tasks"]:
            has_sentences = any(row["examples"] for row in task["rows"])
            assert task["label"].startswith("tatoeba") or not has_sentences
    suite = lzma.decompress((ROOT / "mtgym/bench/suites/core" / FILE_NAME).read_bytes())
    assert b'"reference":' not in suite


@pytest.mark.parametrize("name", ["index.html", "tables.tex", "report.json", "curves-7.pdf"])
def test_a_report_replaces_no_file_of_the_users(name, tmp_path, cli):
    (mine := tmp_path / "report" / name).parent.mkdir()
    mine.write_text("mine")
    done = cli("report", FORMAT_2, "--out", tmp_path)
    assert done.status == 1 and name in done.err
    assert (mine.read_text(), sorted(tmp_path.rglob("*"))) == ("mine", [mine.parent, mine])


def test_a_report_is_drawn_again_until_the_user_edits_it(tmp_path, cli, undrawn):
    (report := tmp_path / "report").mkdir()
    (report / "notes.txt").write_text("mine")
    for flags in (["--difference", 1], ["--difference", 2]):
        assert cli("report", FORMAT_2, "--out", tmp_path, *flags).status == 0
    (report / "tables.tex").write_text("polished by hand")
    assert "tables.tex" in cli("report", tmp_path).err
    assert (report / "tables.tex").read_text() == "polished by hand"
    assert (report / "notes.txt").read_text() == "mine"


def test_the_report_of_an_earlier_release_is_drawn_again(tmp_path, cli, undrawn):
    shutil.copy(FORMAT_2 / FILE_NAME, tmp_path)
    (report := tmp_path / "report").mkdir()
    (report / "report.json").write_text('{"format": 1, "versions": {"mtgym": "0.1.0"}}')
    for name in ("index.html", "forest-9.png"):
        (report / name).write_text("old")
    assert cli("report", tmp_path).status == 0
    assert "<table>" in (report / "index.html").read_text(encoding="utf-8")
    assert not (report / "forest-9.png").exists()


def test_a_plot_replaces_only_an_earlier_plot(tmp_path, cli):
    plot = "plot", FORMAT_2, "--out", (out := tmp_path / "paper.svg")
    for width in (5, 6):
        assert cli(*plot, "--width", width).status == 0
        assert f'width="{72 * width}pt"' in out.read_text(encoding="utf-8")
    out.write_text("mine")
    assert (cli(*plot).status, out.read_text()) == (1, "mine")
