"""A run's result depends on its own files alone, and not on what its worker ran before."""

import pytest

from mtgym import MtgymError
from mtgym.bench import run_benchmark
from mtgym.bench.run.scheduler import Watcher
from mtgym.plugins import load_object
from mtgym.training import RunSettings, train

CONFIG = """
episodes = 16
seeds = {seeds}
controls = false
[[tasks]]
task = "tiny"
warm_start.steps = 1
[[methods]]
method = "rloo"
settings = {{ batch_size = 4, reward = "count.py:calls" }}
"""
COUNT = """
import tally
def calls(source, hypothesis, references):
    tally.seen.append(source)
    return len(tally.seen)
"""


def rewards(folder, seeds, out, watcher=None):
    (folder / "bench.toml").write_text(CONFIG.format(seeds=seeds))
    results = run_benchmark(folder / "bench.toml", folder / out, watcher, workers=1)
    return [run.logged["reward"] for run in results.tasks[0].rows[1].runs], results.failures


@pytest.fixture
def project(tmp_path):
    (tmp_path / "count.py").write_text(COUNT)
    (tmp_path / "tally.py").write_text("seen = []\n")
    return tmp_path


def test_runs_share_no_state_of_a_users_files(project):
    (first, second), _ = rewards(project, [1, 2], "out")
    assert first == second == 3 + 8.5  # three dev sentences come first, and then 16 episodes


def test_a_file_that_changes_on_the_way_is_never_filed_under_its_old_name(project):
    class Editor(Watcher):
        def on_end(self, label, failure):
            if "seed 1" in label:
                (project / "tally.py").write_text("seen = [0] * 100\n")

    _, failures = rewards(project, [1, 2], "out", Editor())
    assert ["has changed since" in message for message in failures.values()] == [True]
    (project / "tally.py").write_text("seen = []\n")
    assert rewards(project, [1, 2], "out") == ([11.5, 11.5], {})


def test_two_folders_may_each_have_a_helper_of_one_name(tmp_path):
    for name in ("v1", "v2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_helper.py").write_text(f"NAME = {name!r}\n")
        (tmp_path / name / "agent.py").write_text("from own_helper import NAME\n")
    assert [load_object(f"{tmp_path}/{name}/agent.py:NAME") for name in ("v1", "v2")] == [
        "v1",
        "v2",
    ]


def test_each_entrant_gets_the_helper_beside_it_and_a_seeded_numpy(project):
    methods = ""
    for name, pay in (("v1", "1"), ("v2", "2 + np.random.rand()")):
        (project / name).mkdir()
        (project / name / "pay.py").write_text(f"import numpy as np\ndef pay(): return {pay}\n")
        (project / name / "own.py").write_text("import pay\ndef reward(*texts): return pay.pay()\n")
        methods += f'[[methods]]\nmethod = "rloo"\nlabel = "{name}"\n'
        methods += f'settings = {{ reward = "{name}/own.py:reward", steps = 1 }}\n'
    (project / "bench.toml").write_text(
        CONFIG.format(seeds=[1, 2]).split("[[methods]]")[0] + methods
    )
    _, *rows = run_benchmark(project / "bench.toml", project / "out", workers=1).tasks[0].rows
    first, second = ([run.logged["reward"] for run in row.runs] for row in rows)
    assert first == [1, 1]
    assert 2 < min(second) < max(second) < 3


def test_the_feedback_track_refuses_a_start_that_read_all_references(tmp_path):
    train("mle", tmp_path / "full", RunSettings(task="tiny", steps=1))
    config = CONFIG.format(seeds=[1]).replace("warm_start.steps = 1", 'init = "full"')
    (tmp_path / "bench.toml").write_text(config)
    with pytest.raises(MtgymError, match="read all the references"):
        run_benchmark(tmp_path / "bench.toml", tmp_path / "out")
