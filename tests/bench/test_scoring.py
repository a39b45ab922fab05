"""Several test sets, decodings and metrics, and results that are unfinished or merged."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import sacrebleu

from mtgym import MtgymError
from mtgym.bench import load_results, run_benchmark
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.results.storage import save_results
from mtgym.bench.run.scheduler import Watcher
from mtgym.search import Translator
from mtgym.training import RunFolder
from small_benchmarks import HEAD, METHODS, TASK, in_this_process

FORMAT_2 = Path(__file__).parents[1] / "fixtures/benchmark-format-2"
NEWS = [("Der Bär singt heute oft hier.", "The bear often sings here today."), ("Hund", "A dog")]
METRICS = """
import numpy as np
from mtgym.metrics import Metric

def words(source, hypothesis, references):
    return len(hypothesis.split()) + len(source)

class Ratio(Metric):
    width, higher_is_better = 2, False

    def rows(self, sources, hypotheses, references):
        return [[len(text), len(each[0])] for text, each in zip(hypotheses, references)]

    def score(self, statistics):
        return np.sqrt(statistics[..., 0] / statistics[..., 1])
"""


def other_task(home):
    shutil.copytree(home / "my corpus", home / "news")
    (home / "news/test.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in NEWS), encoding="utf-8")
    (home / "news/train.tsv").write_text("Der Wal taucht.\tThe whale dives.\n", encoding="utf-8")


def table(out, name):
    with (out / f"report/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores(results):
    sections = analyse(results)
    return {e.label: sorted(e.scored["last", "chrf"].scores) for s in sections for e in s.entries}


def test_every_test_set_decoding_and_metric_is_scored_without_training_again(project, cli):
    other_task(project.home)
    (project.home / "mine.py").write_text(METRICS)
    trained = {path: path.stat().st_mtime_ns for path in project.out.glob("runs/*/last.*")}
    head = (
        'decode = ["greedy", "mbr(chrf, samples=4)"]\nmetrics = ["mine.py:words", "mine.py:Ratio"]'
    )
    task = TASK.replace("max_length", 'tests = ["test", { task = "news" }]\nmax_length')
    project.again(HEAD + head + task + METHODS)
    assert {path: path.stat().st_mtime_ns for path in project.out.glob("runs/*/last.*")} == trained

    (project.home / "mine.py").unlink()  # a report needs none of the user's code
    assert cli("report", project.out).status == 0
    rows = table(project.out, "runs")
    assert list(rows[0])[:10] == [
        *("task", "label", "seed", "test", "decoding"),
        *("bleu", "chrf", "episodes", "reward_calls", "seconds"),
    ]
    keys = [(row["label"], row["seed"], row["test"], row["decoding"]) for row in rows]
    assert len(set(keys)) == len(keys) == 2 * (4 + 4 * 2 * 2 + 2 * 3)
    sources, references = zip(*NEWS, strict=True)
    checked = [r for r in rows if (r["label"], r["seed"], r["test"]) == ("mert", "2", "news test")]
    assert len(checked) == 3
    translator = Translator.load(next(project.out.glob("runs/mert-seed2-*")), last=True)
    for row in checked:
        written = translator.translate(sources, decode=row["decoding"])
        joined = [len("".join(each)) for each in (written, references, sources)]
        assert float(row["chrf"]) == pytest.approx(
            sacrebleu.corpus_chrf(written, [references]).score
        )
        assert float(row["mine.py:Ratio"]) == pytest.approx((joined[0] / joined[1]) ** 0.5)
        words = len(" ".join(written).split())
        assert float(row["mine.py:words"]) == pytest.approx((words + joined[2]) / 2)


def test_settings_are_chosen_by_the_lowest_of_an_error_rate(project):
    methods = METHODS[: METHODS.rindex("[[methods]]")]
    results, _ = project.again(HEAD + 'select_by = "ter"\ncontrols = false' + TASK + methods)
    runs = [RunFolder(path) for path in project.out.glob("runs/mine-seed1-*")]
    on_dev = {
        run.description()["method_settings"]["lr"]: run.metrics()[-1]["dev_ter"]
        for run in runs
        if run.description()["settings"]["select_by"] == "ter"
    }
    assert len(set(on_dev.values())) == 2
    mine = results.tasks[0].rows[1]
    assert mine.settings["lr"] == min(on_dev, key=on_dev.get)
    assert mine.runs[0].curve["dev_kl"][0] == pytest.approx(0, abs=1e-6)


def test_a_warm_start_from_another_task_may_enter_the_feedback_track(project):
    other_task(project.home)
    rloo = '[[methods]]\nmethod = "rloo"\n'
    shifted = TASK.replace("steps = 30", 'steps = 2\ntask = "news"')
    assert project.again(HEAD + "controls = false" + shifted + rloo)[0].failures == {}
    (warm,) = (
        run
        for run in map(RunFolder, project.out.glob("runs/mle-*"))
        if run.description()["settings"]["task"].endswith("news")
    )
    assert warm.description()["settings"]["split"] == "train"
    given = TASK[: TASK.index("[tasks.warm")] + f'init = "{warm.path}"\n'
    assert project.again(HEAD + "controls = false" + given + rloo)[0].failures == {}


def test_a_decoder_of_the_users_is_the_warm_start_of_every_run(project):
    shutil.copy(Path(__file__).parents[2] / "examples/my_decoder.py", project.home)
    task = TASK[: TASK.index("model =")].replace(
        "max_length", 'decoder_class = "my_decoder.py:Recurrent"\nmax_length'
    )
    rloo = '[[methods]]\nmethod = "rloo"\nsettings.steps = 1\n'
    assert project.again(HEAD + "controls = false" + task + rloo)[0].failures == {}
    run, own = next(project.out.glob("runs/rloo-*")), f"{project.home}/my_decoder.py:Recurrent"
    assert Translator.load(run, decoder_class=own).checkpoint.decoder.kind == "recurrent"


def test_results_can_be_reported_while_runs_finish_and_merged_with_the_rest(project, unbroken, cli):
    config, seen = project.home / "bench.toml", []
    for path in project.out.glob("runs/m[ei]*-seed2-*"):
        shutil.rmtree(path)

    class Stop(Watcher):
        def on_end(self, label, failure):
            seen.append(load_results(project.out))
            raise KeyboardInterrupt

    with in_this_process(), pytest.raises(KeyboardInterrupt):
        run_benchmark(config, project.out, Stop())
    assert any("Of 2, mert lacks 1" in each for each in cautions(seen[0]))
    first = shutil.copy(project.out / "results.json.xz", project.home / "first.json.xz")

    project.again(config.read_text().replace("seeds = [1, 2]", "seeds = [2]"))
    done = cli("report", first, project.out, "--out", project.home / "merged")
    assert done.status == 0
    assert "unfinished" not in done.out
    assert scores(load_results(project.home / "merged")) == scores(unbroken.results)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows[:-1], replace(rows[-1], identity="other")], "other code"),
        (lambda rows: [*rows[:-1], replace(rows[-1], budget=("steps", 1))], "budget"),
        (lambda rows: [replace(rows[0], runs=(replace(rows[-1].runs[0], seed=0),))], "warm starts"),
    ],
)
def test_results_of_different_experiments_are_not_merged(unbroken, tmp_path, change, message):
    (task,) = unbroken.results.tasks
    save_results(
        replace(unbroken.results, tasks=(replace(task, rows=change(task.rows)),)), tmp_path
    )
    with pytest.raises(MtgymError, match=message):
        load_results(unbroken.out, tmp_path)


def test_a_format_2_result_file_alone_gives_its_figures(tmp_path, cli):
    assert cli("report", FORMAT_2, "--out", tmp_path).status == 0
    with (FORMAT_2 / "runs.csv").open() as saved:
        for before, after in zip(csv.DictReader(saved), table(tmp_path, "runs"), strict=True):
            assert after["label"] == before["label"]
            for metric in ("bleu", "chrf", "ter", "gleu"):
                assert float(after[metric]) == pytest.approx(float(before[metric]))
