"""The same grid on Ray."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from mtgym.bench import load_results
from mtgym.bench.run.stages import run_benchmark
from mtgym.search import Translator
from small_benchmarks import HEAD, METHODS, TASK, in_this_process, models, untimed, write_project

SCRIPT = Path(__file__).parents[1] / "ray_nodes.py"
LOOP = """
def main(trial):
    envs = trial.make_vec(4)
    envs.reset()
    while not trial.exhausted:
        actions = envs.action_space.sample()
        envs.step(actions)
    return lambda sources: [envs.tokenizer.decode(actions.tolist())] * len(sources)
"""


def test_two_nodes_without_a_shared_disk_match_local_runs_though_one_is_killed(tmp_path):
    mine = METHODS[: METHODS.index("choose.lr")]
    head = HEAD.replace("[1, 2]", "[2]").replace("[1]", "[2]")  # each run starts a slow process
    text = head + "controls = false" + TASK + mine + '[[methods]]\nscript = "loop.py:main"\n'
    config = write_project(tmp_path, text)
    (tmp_path / "loop.py").write_text(LOOP)
    with in_this_process():
        local = run_benchmark(config, tmp_path / "local")
    assert local.failures == {}
    with tempfile.TemporaryDirectory() as scratch:  # a socket's path must be short
        command = [sys.executable, SCRIPT, config, tmp_path / "out", scratch]
        subprocess.run(command, cwd=scratch, check=True, timeout=900)
        # The lost run went on from its checkpoint, and did not start again.
        assert json.loads(Path(scratch, "evaluated.json").read_text()) == [0, 3, 6]
    assert untimed(load_results(tmp_path / "out")) == untimed(local)
    assert models(tmp_path / "out") == models(tmp_path / "local")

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
