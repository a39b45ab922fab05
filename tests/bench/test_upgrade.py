"""Benchmark folders that earlier releases left unfinished.

Each has seed 1 of its methods, half of `rloo`'s seed 2, and no other run of seed 2. The methods are
`mle` and `rloo`, and in the later release also `dqn`.
"""

import tarfile
from pathlib import Path

import pytest

from mtgym.bench import run_benchmark
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.run import work
from mtgym.training import RunFolder
from small_benchmarks import in_this_process

pytestmark = pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")


@pytest.fixture(params=["f8bfd26", "a4687f6"])
def home(request, tmp_path):
    packed = Path(__file__).parents[1] / f"fixtures/benchmark-folder-{request.param}.tar.xz"
    with tarfile.open(packed) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def reused(home):
    """The methods whose first seed is not trained anew."""
    (task,) = make_plan(home / "bench.toml", home / "out/runs").tasks
    jobs = (task.started(row.candidates[0].job, 1) for row in task.rows)
    return [job.method for job in jobs if job.folder.exists()]


def test_it_is_finished_under_the_defaults_of_its_release(home, monkeypatch):
    updates, train = {}, work.train

    def counting(method, out, settings, **_):
        records = updates[out.name.rpartition("-")[0]] = []
        return train(
            method, out, settings, resume=True, on_step=lambda r: records.append(r["steps"])
        )

    monkeypatch.setattr(work, "train", counting)
    with in_this_process():
        results = run_benchmark(home / "bench.toml", home / "out")
    assert results.failures == {}
    _, *rows = results.tasks[0].rows
    assert {len(row.runs) for row in rows} == {2}
    first_updates = {name: steps[0] for name, steps in updates.items() if steps}
    assert first_updates == {f"{row.method}-seed2": 0 for row in rows} | {"rloo-seed2": 3}
    defaults = {"mle": ("lr", 3e-3), "dqn": ("gamma", 0.3), "rloo": ("kl", 0.03)}
    for row in rows:
        name, value = defaults[row.method]
        runs = map(RunFolder, home.glob(f"out/runs/{row.method}-seed[12]-*"))
        assert [run.description()["method_settings"][name] for run in runs] == [value, value]
    with in_this_process(started := []):
        run_benchmark(home / "bench.toml", home / "out")
    assert started == []


def test_a_changed_setting_or_file_does_not_meet_the_old_run(home):
    config = home / "bench.toml"
    config.write_text(config.read_text().replace("batch_size = 8, ", ""))
    (home / "reward.py").write_text("def words(*texts):\n    return 0\n")
    assert reused(home) == ["mle"]


def test_an_old_run_stands_for_one_version_of_its_method(home, monkeypatch):
    assert {"mle", "rloo"} <= {*reused(home)}
    edited = {"mtgym_agents": [("rloo.py", "edited")]}
    sources = "mtgym.bench.plan.entrants.sources_of"
    monkeypatch.setattr(sources, lambda _: edited)
    assert reused(home) == []
