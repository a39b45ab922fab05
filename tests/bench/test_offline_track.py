"""The offline track, and methods as their own controls."""

import json
import shutil

import pytest

from mtgym import MtgymError
from mtgym.bench import run_benchmark
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.entries import CONTROLS
from mtgym.training import RunFolder
from small_benchmarks import TASK, in_this_process, write_project

pytestmark = pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")

HEAD = "episodes = 48\nseeds = [1]\nevaluations = 1\n"
ONLY_SHUFFLED = "[controls]\nmle = false\nself_training = false\nskyline = false\n"
IPS = '[[methods]]\nmethod = "ips"\nsettings.batch_size = 8\n'
OFFLINE = '[[tasks]]\ntrack = "offline"\n'


def planned(folder, config):
    (task,) = make_plan(write_project(folder, config), folder / "runs").tasks
    return task


def test_a_log_is_collected_once_and_a_given_one_needs_no_train_split(tmp_path):
    task = TASK.replace("max_length", 'track = "offline"\nlog.episodes = 120\nmax_length')
    config, out, started = HEAD + ONLY_SHUFFLED + task + IPS, tmp_path / "out", []
    with in_this_process(started):
        run_benchmark(write_project(tmp_path, config), out)
        results = run_benchmark(tmp_path / "bench.toml", out)
    assert (results.failures, started.count("log, seed 0")) == ({}, 1)
    (log,) = out.glob("runs/*/log.jsonl")
    assert len(log.read_text().splitlines()) == 120
    runs = [RunFolder(each).description()["settings"] for each in out.glob("runs/ips-*")]
    assert {(each["log"], each["shuffle_rewards"]) for each in runs} == {
        (str(log), False),
        (str(log), True),
    }
    (section,) = analyse(results)
    assert [(e.label, e.sees, e.spent("reward_calls")) for e in section.entries] == [
        ("warm start", "nothing", 0),
        ("ips, shuffled", "shuffled ratings", 0),
        ("ips", "logged ratings", 0),
    ]
    assert section.entries[1].group == CONTROLS
    assert section.entries[2].gains.keys() == {"warm start", "ips, shuffled"}

    shutil.copy(log, tmp_path / "mine.jsonl")
    keys = {"task": "my corpus", "pair": "de-en", "init": runs[0]["init"], "log": "mine.jsonl"}
    given = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    write_project(tmp_path, HEAD + OFFLINE + given + IPS)
    (tmp_path / "my corpus" / "train.tsv").unlink()
    with in_this_process():
        (again,) = analyse(run_benchmark(tmp_path / "bench.toml", out))
    assert [e.score("last", "chrf") for e in again.entries] == [
        e.score("last", "chrf") for e in section.entries
    ]


def test_a_given_log_takes_columns_and_may_not_hold_a_further_test_set(tmp_path):
    rows = "".join(f"Hola {n}.,Hello {n}.,Hi {n}.,{n}\n" for n in range(20))
    (tmp_path / "log.csv").write_text("source,target,prediction,score\n" + rows)
    task = HEAD + OFFLINE + 'log = "log.csv"\n'
    with pytest.raises(MtgymError, match="columns"):
        planned(tmp_path, task + IPS)
    task += 'columns = "translation=prediction"\n'
    job = planned(tmp_path, task + IPS).rows[0].candidates[0].job
    assert job.settings.columns == "translation=prediction"
    (tmp_path / "news").mkdir()
    (tmp_path / "news/test.tsv").write_text("".join(f"Hola {n}.\tHey {n}.\n" for n in range(20)))
    with pytest.raises(MtgymError, match="100% of the test set news"):
        planned(tmp_path, task + 'tests = [{ task = "news" }]\n' + IPS)


def test_only_a_method_that_sees_nothing_but_totals_becomes_a_control(tmp_path):
    methods = """
        [[methods]]
        method = "rloo"
        choose.lr = [1e-4, 1e-3]
        show.shaping = ["none", "potential"]
        [[methods]]
        method = "mixer"
        [[methods]]
        method = "scst"
        show.shuffle_rewards = [false, true]
    """
    rows = planned(tmp_path, HEAD + ONLY_SHUFFLED + "shuffled = true\n" + methods).rows
    assert [(row.label, row.role, len(row.candidates)) for row in rows] == [
        ("rloo shaping=none", "method", 2),
        ("rloo shaping=none, shuffled", "control", 2),
        ("rloo shaping=potential", "method", 2),
        ("mixer", "method", 1),
        ("scst shuffle_rewards=false", "method", 1),
        ("scst shuffle_rewards=true", "control", 1),
    ]
    for row in rows:
        assert {c.job.settings.shuffle_rewards for c in row.candidates} == {row.role == "control"}


def test_a_methods_own_setting_of_that_name_stays_its_own(tmp_path):
    (tmp_path / "own.py").write_text(
        "from dataclasses import dataclass\nfrom mtgym.training import Method\n"
        "@dataclass(kw_only=True)\nclass Own(Method):\n    shuffle_rewards: int = 0\n"
    )
    methods = '[[methods]]\nmethod = "own.py:Own"\nsettings.shuffle_rewards = 3\n'
    (row,) = planned(tmp_path, HEAD + "controls = false\n" + methods).rows
    job = row.candidates[0].job
    assert (row.role, job.settings.shuffle_rewards) == ("method", False)
    assert job.method_settings["shuffle_rewards"] == 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (OFFLINE + IPS.replace("ips", "rloo"), "rloo cannot train on a log"),
        (OFFLINE + 'log = "lost.csv"\n' + IPS, "Cannot read .*lost.csv"),
        (OFFLINE + "log.samples = 0\n" + IPS, "samples must be at least 1"),
        (OFFLINE + IPS + 'settings.reward = "chrf"', "the rewards are the log's"),
        ('[[tasks]]\nlog = "log.csv"\n' + IPS, 'needs track = "offline"'),
        (IPS + "choose.shuffle_rewards = [true, false]", "Put shuffle_rewards in show"),
    ],
)
def test_a_mistake_is_found_before_any_training(config, message, tmp_path):
    with pytest.raises(MtgymError, match=message):
        planned(tmp_path, HEAD + "controls = false\n" + config)
