import shutil
from types import SimpleNamespace

import pytest

from mtgym.bench.run.stages import run_benchmark
from small_benchmarks import in_this_process, write_project


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The small benchmark, finished. Tests only read it."""
    home = tmp_path_factory.mktemp("project")
    config, started = write_project(home), []
    with in_this_process(started):
        results = run_benchmark(config, home / "out")
    assert results.failures == {}
    return SimpleNamespace(config=config, out=home / "out", results=results, started=started)


@pytest.fixture
def project(unbroken, tmp_path):
    """A copy to change, with `again(config)`, which gives the results and the jobs it took."""
    home = shutil.copytree(unbroken.config.parent, tmp_path / "moved")

    def again(config=None):
        started = []
        if config:
            (home / "bench.toml").write_text(config, encoding="utf-8")
        with in_this_process(started):
            return run_benchmark(home / "bench.toml", home / "out"), started

    return SimpleNamespace(home=home, out=home / "out", again=again)
