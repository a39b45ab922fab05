"""Ranking stored translations by a metric that the benchmark did not have."""

from dataclasses import replace

import pytest
import sacrebleu

from made_up_results import made_up, made_up_task
from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.rescoring import ranked_by
from mtgym.bench.results.storage import save_results
from mtgym.data import load_task
from small_benchmarks import HEAD, METHODS, TASK

KEEPING = TASK.replace("max_length", "translations = true\nmax_length")


def test_a_new_metric_needs_only_the_results_file_and_the_test_set(project, cli, monkeypatch):
    project.again(HEAD + KEEPING + METHODS)
    monkeypatch.chdir(project.home)
    results = load_results(project.out)
    references = [[r[0] for r in load_task("my corpus", "de-en").split("test").references]]
    (section,) = analyse(ranked_by(results, "chrf++"))
    for entry in section.entries:
        written = (section.task.translations(r, "test", entry.decoding) for r in entry.row.runs)
        expected = [sacrebleu.corpus_chrf(each, references, word_order=2).score for each in written]
        assert entry.answer.scores == pytest.approx(expected)

    monkeypatch.setattr("mtgym.bench.report.writer.rendered", lambda *_: [b"", b""])
    assert "chrf++" in cli("report", project.out, "--metric", "chrf++").out
    assert load_results(project.out) == results
    with (project.home / "my corpus/test.tsv").open("a", encoding="utf-8") as file:
        file.write("Nein.\tNo.\n")
    with pytest.raises(MtgymError, match="has changed"):
        ranked_by(results, "chrf++")


def test_a_stored_metric_in_which_lower_is_better_turns_the_order_round():
    task = made_up_task("task", {"untrained": 0.6, "shuffled": 0.5, "high": 0.8, "low": 0.2})
    metrics = task.tests["test"].metrics
    metrics["return"] = replace(metrics["return"], higher_is_better=False)
    (section,) = analyse(ranked_by(made_up(task), "return"))
    ((low, high),) = section.rivals
    assert (low.label, low.letters, low.against["last"]) == ("low", "a", "shuffled")
    assert (low.beats_controls, high.beats_controls, section.pairs[0].chance) == (True, False, 0)


def test_results_without_translations_say_so(tmp_path, cli):
    save_results(made_up(made_up_task("task", {"one": 0.5})), tmp_path)
    assert "keeps no translations" in cli("report", tmp_path, "--metric", "gleu").err
