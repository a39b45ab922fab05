"""Surroundings and settings that must give a result or one message, and never a traceback."""

import errno
import io
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mtgym.cli.main import main


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("command", ["methods", "train ppo --help", "check-reward --task tiny"])
def test_output_needs_no_particular_encoding(command, encoding, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", out)
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 0
    out.flush()
    assert b"reward" in out.buffer.getvalue()


@pytest.mark.parametrize("allocate", [np.empty, torch.empty, bytearray])
def test_running_out_of_memory_is_one_message(allocate, cli, monkeypatch):
    monkeypatch.setattr("mtgym.cli.methods.run", lambda _: allocate(2**55))
    result = cli("methods")
    assert result.status == 1 and result.err.startswith("mtgym: error: out of memory")


@pytest.mark.parametrize("command", ["train", "prepare", "bench"])
def test_advice_suits_the_command(command, cli, monkeypatch):
    def fill_the_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(f"mtgym.cli.{command}.run", fill_the_disk)
    assert ("--resume" in cli(command).err) == (command == "train")
    monkeypatch.setattr(f"mtgym.cli.{command}.run", lambda _: bytearray(2**55))
    assert ("batch size" in cli(command).err) == (command != "prepare")


@pytest.mark.parametrize("path", ["~nobody9/x", "a\0b"])
@pytest.mark.parametrize(
    "command",
    [
        "train rloo --task tiny --steps 1 --out {}",
        "train rloo --out run --task {}",
        "train rloo --out run --task tiny --reward {}.py:f",
        "evaluate {}",
        "score {} --ref {}",
        "bench {} --out out",
        "report {}",
    ],
)
def test_an_impossible_path_is_one_message(command, path, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli(*command.replace("{}", path).split())
    assert result.status == 1 and "mtgym: error" in result.err


def test_a_nul_in_a_files_path_is_one_message(cli, monkeypatch):
    monkeypatch.setattr("mtgym.cli.methods.run", lambda _: Path("a\0b").read_text())
    assert "NUL" in cli("methods").err


def test_help_describes_an_installed_command(cli):
    assert "mert          Tune feature weights" in cli("--help").out


def test_a_setting_that_every_run_has_is_refused(tmp_path, cli):
    (tmp_path / "agent.py").write_text(
        "from dataclasses import dataclass\n"
        "from mtgym.training import PolicyGradient\n"
        "@dataclass(kw_only=True)\n"
        "class Mine(PolicyGradient):\n"
        "    metric: float = 1.0\n"
    )
    result = cli("train", f"{tmp_path}/agent.py:Mine", "--task", "tiny", "--out", tmp_path / "run")
    assert result.status == 1 and "metric" in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("rloo --lr 1e40", "lr must be at most 1e+30"),
        ("mle --lr 1e40 --optimizer sgd", "lr must be at most 1e+30"),
        ("rloo --lr 1e30", "it has diverged"),
        ("rloo --temperature 1e-45", "temperature is too close to 0"),
        ("sb3-ppo --temperature 1e45", "temperature must be at most"),
        ("rloo --batch-size 100000000", "the limit is 1,000,000"),
        ("mle --accumulate 100000000", "the limit is 1,000,000"),
        ("rloo --samples 100000000", "the limit is 1,000,000"),
        ("mle --model.width 100000000", "A new model has at most"),
        ("mle --model.encoder-layers 100000000", "A new model has at most"),
    ],
)
def test_an_extreme_setting_is_named(flags, message, cli, tmp_path):
    result = cli("train", *flags.split(), "--task", "tiny", "--steps", 2, "--out", tmp_path / "run")
    assert result.status in (1, 2) and message in result.err


def test_a_seed_may_have_any_length(cli, tmp_path):
    flags = "--task", "tiny", "--steps", 1, "--seed", 10**22, "--out", tmp_path / "run"
    assert cli("train", "rloo", *flags).status == 0


EXITS = """
import sys
from dataclasses import dataclass

from gymnasium.wrappers.vector import TransformReward

from mtgym.rewards import batched
from mtgym.training import Method

def leave(*_):
    sys.exit(0)

together = batched(leave)

def wrap(envs):
    return TransformReward(envs, leave)

@dataclass(kw_only=True)
class Agent(Method):
    loss = leave
"""


@pytest.mark.parametrize(
    "command",
    [
        "train rloo --reward my.py:leave",
        "train rloo --reward my.py:together",
        "train rloo --shaping bonus(my.py:leave)",
        "train rloo --wrapper my.py:wrap",
        "train my.py:Agent",
        "check-reward --reward my.py:leave",
        "check-reward --reward on_import.py:anything",
    ],
)
def test_code_that_exits_with_0_does_not_pass_for_success(command, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.py").write_text(EXITS)
    (tmp_path / "on_import.py").write_text("raise SystemExit(0)")
    budget = ["--steps", 1, "--out", "run"] if command.startswith("train") else []
    result = cli(*command.split(), "--task", "tiny", *budget)
    assert result.status == 1 and "SystemExit" in result.err.splitlines()[-1]
