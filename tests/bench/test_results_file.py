"""The file to publish, its older formats, and the files that a report may replace."""

import json
import lzma
import shutil
from dataclasses import replace
from itertools import product
from operator import getitem
from pathlib import Path

import pytest

from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.results import Try
from mtgym.bench.results.merging import merge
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


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_each_format_opens_whole_and_survives_saving(number, tmp_path):
    old = stored(folder := FIXTURES / f"benchmark-format-{number}")
    results = load_results(folder)
    assert (old["format"], results.format) == (number, 4)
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


@pytest.mark.parametrize("number", [2, 3])
def test_upgrading_keeps_every_runs_statistics(number):
    (old,) = stored(folder := FIXTURES / f"benchmark-format-{number}")["tasks"][:1]
    task = load_results(folder).tasks[0]
    for before, row in zip(old["rows"], task.rows, strict=True):
        assert sum(each.chosen for each in row.trials) == bool(row.trials)
        for saved, run in zip(before["runs"], row.runs, strict=True):
            for way, checkpoints in saved["test"]["test"].items():
                for checkpoint, metric in product(checkpoints, ("bleu", "chrf", "ter")):
                    variants = old["tests"]["test"]["metrics"][metric]["variants"]
                    rows = list(map(getitem, variants, checkpoints[checkpoint][metric]))
                    assert task.statistics(run, "test", way, checkpoint, metric).tolist() == rows


def test_versions_of_a_suite_are_never_mixed(tmp_path):
    content = stored(FORMAT_2)
    content["config"] = f'# Frozen.\ntitle = "The suite core, version 1"\n{content["config"]}'
    (tmp_path / FILE_NAME).write_bytes(lzma.compress(json.dumps(content).encode()))
    old = load_results(tmp_path)
    assert merge(load_results(FORMAT_2), old).suite == "core, version 1"
    with pytest.raises(MtgymError, match="versions are never mixed"):
        merge(old, replace(old, suite="core, version 2"))


def test_seeds_that_tuned_apart_keep_their_tries_and_translations():
    whole = load_results(FIXTURES / "benchmark-format-4")
    (task,) = whole.tasks
    start, row = task.rows[0], next(row for row in task.rows if row.label == "rloo")

    def part(run):
        tries = [
            Try(settings={"lr": lr}, dev_score=0, seed=run.seed, chosen=lr == run.seed)
            for lr in (1, 2)
        ]
        own = replace(row, settings={"kl": 0, "lr": run.seed}, trials=tuple(tries), runs=(run,))
        # The second part lists each sentence's outcomes backwards.
        test = task.tests["test"]
        if run.seed == 2:
            flipped = {
                n: replace(m, variants=[each[::-1] for each in m.variants])
                for n, m in test.metrics.items()
            }
            old = run.test["test"]["own"]["last"]["bleu"]
            new = [len(texts) - 1 - i for texts, i in zip(test.texts, old, strict=True)]
            both = dict.fromkeys(("last", "best"), dict.fromkeys(flipped, new))
            own = replace(own, runs=(replace(run, test={"test": {"own": both}}),))
            test = replace(test, metrics=flipped, texts=[each[::-1] for each in test.texts])
        rows = (start, own) if run.seed == 1 else (own,)
        return replace(
            whole, seeds=(run.seed,), tasks=(replace(task, rows=rows, tests={"test": test}),)
        )

    (merged,) = merge(*map(part, row.runs)).tasks
    joined = merged.rows[1]
    assert (joined.settings, merged.tries) == ({"kl": 0}, {"rloo": 2})
    assert [(t.seed, t.settings) for t in joined.trials if t.chosen] == [
        (1, {"lr": 1}),
        (2, {"lr": 2}),
    ]
    for before, after in zip(row.runs, joined.runs, strict=True):
        assert merged.translations(after, "test", "own") == task.translations(before, "test", "own")
    assert merged.tests == task.tests
