"""Entering a suite, and the shipped one."""

import csv

import numpy as np
import pytest

from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.profile import admission_table, first_sections, on_dev, reversals_table
from mtgym.bench.results.significance import ALPHA, crossed_test, scored
from mtgym.bench.suite import SUITES, Suite
from mtgym.data import load_task
from mtgym.data.cutting import plain
from small_benchmarks import in_this_process, untimed

pytestmark = pytest.mark.filterwarnings("ignore:.*the test set dev is dev")

AGENT = """
from dataclasses import dataclass
from mtgym.training import load_method


@dataclass(kw_only=True)
class Twin(load_method("rloo")):
    batch_size: int = 4


@dataclass(kw_only=True)
class Broken(Twin):
    def loss(self, context, batch):
        if context.settings.seed == 2:
            raise ValueError("only under one seed")
        return super().loss(context, batch)


@dataclass(kw_only=True)
class Crashing(Twin):
    def loss(self, context, batch):
        raise ValueError("at once")


def idle(trial, unused=0):
    return trial.warm_start()


def picky(trial, calls=[]):
    calls.append(trial)
    if len(calls) == 1:
        raise ValueError("not this track")
    return trial.warm_start()
"""


@pytest.fixture
def enter(small_suite, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(AGENT)

    def run(*arguments, suite="core"):
        started = []
        with in_this_process(started):
            done = cli("bench", "--suite", suite, "--out", "out", *arguments)
        done.started = started
        return done

    return run


def scores(path):
    with path.open(newline="") as file:
        return {
            (row["task"], row["label"], row["seed"], row["decoding"]): row["bleu"]
            for row in csv.DictReader(file)
        }


def test_only_the_entrant_is_trained_and_a_copy_of_rloo_gets_its_scores(enter, tmp_path):
    done = enter("--method", "mine.py:Twin")
    assert done.status == 0, done.err
    assert done.err.index("The runs take about") < done.err.index("Settings, on dev")
    assert all("Twin" in label or "warm start" in label for label in done.started)
    found = scores(tmp_path / "out/report/runs.csv")
    twins = {(task, *rest): bleu for (task, label, *rest), bleu in found.items() if label == "Twin"}
    assert len(twins) == 2 * 2 * 2
    assert twins == {(task, *rest): found[task, "rloo", *rest] for task, *rest in twins}
    said = " ".join(done.out.split())
    assert "second, dev, beam 2, tuned length" in said and "Opposite orders" in said
    assert "Twin is not clearly different from rloo" in said
    assert load_results(tmp_path / "out").baseline == "rloo"


def test_a_script_enters_one_task_from_a_file_of_methods(enter, tmp_path):
    table = '[[methods]]\nscript = "mine.py:idle"\nlabel = "idle"\nchoose.unused = [1, 2]\n'
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbf" + table.replace("\n", "\r\n").encode())
    assert enter("mine.toml", "--task", "second").status == 0
    found = scores(tmp_path / "out/report/runs.csv")
    assert {task for task, *_ in found} == {"second"}
    for way in ("greedy", "beam(2, length_penalty=dev)"):
        assert found["second", "idle", "2", way] == found["second", "warm start", "0", way]


def test_smoke_tries_every_track_and_writes_nothing(enter, tmp_path):
    done = enter("--smoke", "--method", "mine.py:picky", "--method", "mine.py:Twin")
    assert done.status == 0, done.err
    assert "tatoeba-core: mine.py:picky is left out: ValueError: not this track" in done.err
    for name in ("tatoeba-core: Twin", "second: mine.py:picky", "second: Twin"):
        assert f"{name} works" in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("always:The results that were here before")
def test_without_an_entrant_it_reports_the_shipped_results(enter, small_suite, tmp_path):
    done = enter("--task", "second")
    assert (done.status, done.started) == (0, [])
    assert load_results(tmp_path / "out").tasks == load_results(small_suite).tasks[1:]
    assert ": ranking" in (tmp_path / "out/report/index.html").read_text(encoding="utf-8")
    done = enter("--task", "second", "--method", "mine.py:Broken")
    assert (done.status, "only under one seed" in done.out) == (1, True)
    assert "are kept in" in enter("--task", "second", "--method", "mine.py:idle").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "rloo"], "has a row 'rloo' already"),
        (["--method", "mine.py:Twin", "--task", "secnod"], "second"),
        (["--method", "mine.py:Missing"], "Twin"),
        (["longer.toml"], "frozen"),
        (["longer.toml", "--method", "scst"], "not both"),
        (["--only", "rloo"], "drop --only"),
        (["--method", "mine.py:Crashing"], "ValueError: at once"),
        (["--smoke"], "needs --suite core and an entrant"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(enter, tmp_path, arguments, message):
    (tmp_path / "longer.toml").write_text('episodes = 9999\n[[methods]]\nmethod = "scst"\n')
    done = enter(*arguments)
    assert (done.status, message in done.err) == (1, True), done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("track", "message"), [("grammar", "ranks by its return"), ("pass-or-fail", "pays stars")]
)
def test_an_entrant_may_not_change_what_a_track_pays(tmp_path, track, message):
    entry = '[[methods]]\nmethod = "rloo"\nlabel = "mine"\nsettings.reward = "chrf"\n'
    with pytest.raises(MtgymError, match=f"{track} {message}"):
        Suite.open("core", [track]).plan(entry, tmp_path / "mine.toml", tmp_path)


def test_parts_that_were_run_apart_merge_into_the_whole(small_suite, cli, tmp_path):
    parts = [tmp_path / "a", tmp_path / "b"]
    for out, row in zip(parts, ("skyline (mle)", "rloo"), strict=True):
        with in_this_process():
            cli(
                "bench", small_suite / "suite.toml", "--task", "second", "--only", row, "--out", out
            )
    merged, whole = load_results(*parts), Suite.open("core", ["second"]).results
    assert untimed(merged) == untimed(whole)


def test_the_cores_test_set_is_large_and_comes_from_train_alone():
    old, core = load_task("tatoeba"), load_task("tatoeba-core")
    train, test = core.split("train"), core.split("test")
    assert len(test) >= 3500
    assert sorted(train.sources + test.sources) == sorted(old.split("train").sources)
    assert core.split("dev").digest == old.split("dev").digest

    def sentences(corpus):
        return set(
            map(plain, corpus.sources + [text for each in corpus.references for text in each])
        )

    assert not sentences(train) & sentences(test)


def test_the_shipped_results_are_those_of_the_frozen_suite(tmp_path):
    suite = Suite.open("core")
    results = suite.results
    assert results.config.endswith(suite.text)
    assert (results.suite, results.failures) == ("core, version 2", {})
    plans = make_plan(SUITES["core"] / "suite.toml", tmp_path).tasks
    for task, plan in zip(results.tasks, plans, strict=True):
        assert task.label == plan.label
        assert task.budgets == {("episodes", plan.entry.episodes or suite.config.episodes)}
        assert not any(map(results.missing_seeds, task.rows))
        assert plan.started(plan.untrained).start_identity() == task.rows[0].identity
        assert plan.task.split("test").digest == task.tests["test"].digest
        assert task.tests["test"].texts
        rows = {row.label: row for row in task.rows[1:]}
        assert rows.keys() == {row.label for row in plan.rows}
        for planned in plan.rows:  # so a new entrant is tuned as the shipped rows were
            row = rows[planned.label]
            tries = [(each.seeds[0], each.chosen) for each in planned.candidates]
            assert [(each.seed, each.settings) for each in row.trials] == tries
            for curve in (run.curve["episodes"] for run in row.runs if row.label != "wait-k"):
                assert len(curve) >= 9
                assert curve[-1] <= row.budget[1]


def test_the_tracks_separate_agents_on_dev_as_the_manual_says():
    tracks = first_sections(analyse(Suite.open("core").results))
    table = admission_table(list(map(on_dev, tracks)))
    lines = [dict(zip(table.headings, row, strict=True)) for row in table.groups[""]]
    assert [float(each["ratio"]) >= 3 for each in lines] == [True] * 5
    assert [each["task"] for each in lines if each["above controls"] == "no"] == ["simultaneous"]


def test_two_tracks_order_dqn_and_rloo_in_opposite_ways_as_the_readme_says():
    tracks = first_sections(analyse(Suite.open("core", ["tatoeba-core", "shaped"]).results))
    assert ["dqn", "shaped", "rloo", "tatoeba-core"] in reversals_table(tracks).groups[""]


def test_an_agent_that_is_entered_twice_is_rarely_called_different():
    """Each seed of either entry draws its tries from the row's stored ones, and keeps the best."""
    random, results = np.random.default_rng(0), Suite.open("core").results
    for task in results.tasks:
        found = []
        for row in (row for row in task.rows if row.role == "method"):
            scores = [each.dev_score for each in row.trials]
            shape = 200, 2, len(results.seeds), task.tries[row.label]
            for entries in random.choice(scores, shape).max(axis=-1):
                # Two equal sentences leave only the luck of seeds and tuning.
                first, second = (scored(np.stack([each, each], axis=1)) for each in entries)
                found.append(crossed_test(first, second).p < ALPHA)
        print(f"{task.label}: {np.mean(found):.1%} of {len(found)} trials")
        assert np.mean(found) <= 0.08
