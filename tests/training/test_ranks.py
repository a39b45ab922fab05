import json
import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import spread_runs
from mtgym import MtgymWarning
from mtgym.models import Checkpoint
from mtgym.training import RunFolder, train
from mtgym.training.distributed.ranks import Ranks
from run_outcomes import interrupt_at, outcome, untimed, weights
from spread_runs import SMALL, STATEFUL


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """The runs of `spread_runs.py`, by two ranks on the loopback interface."""
    folder = tmp_path_factory.mktemp("spread")
    with pytest.raises(KeyboardInterrupt):
        train(SMALL, folder / "grown", STATEFUL, on_step=interrupt_at(3))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    result = subprocess.run(
        [*torchrun, spread_runs.__file__, folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    errors = [json.loads((folder / f"errors-{rank}.json").read_text()) for rank in (0, 1)]
    return SimpleNamespace(
        run=lambda name: RunFolder(folder / name), errors=errors, output=result.stderr
    )


@given(st.integers(1, 16), st.integers(0, 100))
def test_shares_cover_a_batch_once_and_differ_by_a_source_at_most(count, more):
    shares = [Ranks(rank, count).share(count + more) for rank in range(count)]
    assert [row for share in shares for row in share] == list(range(count + more))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.parametrize("name", spread_runs.JOINED)
def test_two_ranks_give_the_gradient_of_one_process_on_the_joined_batch(name, spread, tmp_path):
    one, two = spread_runs.train_joined(name, tmp_path / "one"), spread.run(f"joined-{name}")
    assert [run.description()["ranks"] for run in (one, two)] == [1, 2]
    torch.testing.assert_close(weights(two), weights(one), atol=1e-5, rtol=1e-4)
    assert len(one.metrics()) > 2
    assert one.metrics()[-1]["grad_norm"] > 0.01
    compared = "episodes", "reward_calls", "progress", "reward", "loss", "grad_norm", "lr"
    for alone, joined in zip(untimed(one), untimed(two), strict=True):
        assert alone.keys() == joined.keys()
        for key in alone.keys() & {*compared, "temperature"}:
            assert joined[key] == pytest.approx(alone[key], rel=1e-3, abs=1e-6), key


@pytest.mark.parametrize("name", spread_runs.RESUMED)
def test_a_spread_run_resumes_as_an_unbroken_one(name, spread):
    assert outcome(spread.run(f"broken-{name}")) == outcome(spread.run(f"whole-{name}"))


def test_a_checkpoint_holds_each_ranks_replay_and_the_networks_once(spread):
    state = Checkpoint.load(spread.run("whole-q-learning").last).training["context"]
    assert [list(other["method"]) for other in state["other_ranks"]] == [["replay"]]


def test_ranks_start_alike_and_draw_apart(spread):
    for record in spread.run("seconds").metrics()[1:]:
        assert record["head/0"] == record["head/1"]
        assert all(record[f"{s}/0"] != record[f"{s}/1"] for s in ("torch", "numpy", "noise"))


def test_a_rank_with_a_constant_loss_adds_no_gradient(spread):
    heads = [record["head/1"] for record in spread.run("seconds").metrics()[1:]]
    assert heads == sorted(set(heads), reverse=True)


def test_seconds_are_summed_and_one_rank_can_stop_them_all(spread):
    seconds = [record["seconds"] for record in spread.run("seconds").metrics()]
    assert seconds == pytest.approx([0, 300, 600, 900, 1200], abs=10)
    last = spread.run("stops").metrics()[-1]
    assert last["steps"] == 3
    assert "dev_bleu" in last


def test_the_number_of_ranks_may_change_on_resuming(spread):
    with pytest.warns(MtgymWarning, match="ranks goes from 2 to 1"):
        shrunk = train(SMALL, spread.run("shrunk").path, STATEFUL, resume=True)
    assert spread.output.count("MtgymWarning: The number of ranks goes from 1 to 2") == 1
    for run in (shrunk, spread.run("grown")):
        assert [record["episodes"] for record in run.metrics()] == [0, 16, 32, 48, 64]


def test_an_error_on_one_rank_reaches_the_other_and_the_checkpoint_stays(spread):
    first, second = spread.errors
    assert first["fails"] == "Rank 1 failed: ZeroDivisionError('here alone')"
    assert second["fails"] == "here alone"
    assert "without context.optimize" in first["skips"]
    assert Checkpoint.load(spread.run("fails").last).training["context"]["spent"]["steps"] == 2


def test_what_cannot_be_spread_is_refused(spread):
    for errors in spread.errors:
        assert "Mert has no batch to share, so torchrun cannot spread it" in errors["mert"]
        assert "2 ranks cannot share a batch of 1" in errors["small"]
        assert "without context.optimize, so torchrun cannot" in errors["never optimises"]
    assert not spread.run("mert").path.exists()


def test_only_one_rank_reports_progress(spread):
    assert spread.output.count("Saved in command") == spread.output.count("rloo  100%") == 1


def test_no_thread_of_the_group_is_left_to_abort_the_exit(spread):
    assert spread.output.count("threads at exit:") == 2
    assert "pt_gloo_runloop" not in spread.output
