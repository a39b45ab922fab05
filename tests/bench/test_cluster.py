"""The same grid on Ray."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mtgym.bench.results import Results
from mtgym.bench.runner import run_benchmark
from mtgym.search import Translator
from small_benchmarks import in_this_process, models, untimed, write_project

SCRIPT = Path(__file__).parents[1] / "ray_nodes.py"


def test_two_nodes_without_a_shared_disk_match_local_runs_though_one_is_killed(unbroken, tmp_path):
    config = write_project(tmp_path)
    with tempfile.TemporaryDirectory() as scratch:  # a socket's path must be short
        command = [sys.executable, SCRIPT, config, tmp_path / "out", scratch]
        subprocess.run(command, cwd=scratch, check=True, timeout=900)
        # The lost run went on from its checkpoint, and did not start again.
        assert json.loads(Path(scratch, "evaluated.json").read_text()) == [0, 3, 6]
    assert untimed(Results.load(tmp_path / "out")) == untimed(unbroken.results)
    assert models(tmp_path / "out") == models(unbroken.out)

    started = []
    with in_this_process(started):
        run_benchmark(config, tmp_path / "out")
    assert started == []
    run = next(tmp_path.glob("out/runs/mine-seed2-*"))
    assert Translator.load(run).checkpoint.task == str(tmp_path / "my corpus")


def test_a_wrong_address_is_refused_at_once(unbroken, tmp_path, cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        done = cli("bench", unbroken.config, "--out", tmp_path / "out", "--ray", address)
    assert done.status == 1
    assert f"Cannot reach Ray at {address}" in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("address", "message"), [("local", "HOST:PORT"), ("auto", "pip install")])
def test_no_cluster_is_ever_started(unbroken, tmp_path, cli, monkeypatch, address, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    done = cli("bench", unbroken.config, "--out", tmp_path / "out", "--ray", address)
    assert done.status == 1
    assert message in done.err
