"""The fixtures are never to be rewritten: release a4687f6 stopped each at step 2 of 4.

Beside each run are the weights with which that release finished it.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mtgym.models import Checkpoint
from mtgym.training import RunSettings, load_method, load_run, train

FIXTURES = Path(__file__).parents[1] / "fixtures" / "runs-a4687f6"
LOG = FIXTURES / "log.csv"
FLAGS = {
    "dqn": ["--shaping", "potential", "--batch-size", 2, "--replay-size", 2],
    "rloo": [],
    "dpo": ["--log", LOG],  # it has both `target` and `prediction`
}


def assert_finished_as_released(run):
    released = load_file(FIXTURES / f"{run.name}-finished.safetensors")
    own = Checkpoint.load(run, last=True).decoder.state_dict()
    # A bias of attention's keys has no true gradient, so Adam follows each CPU's rounding there.
    for name in (name for name in released if not name.endswith("bias")):
        torch.testing.assert_close(own[name], released[name], rtol=0, atol=2e-6)


@pytest.mark.parametrize("name", FLAGS)
def test_the_same_command_resumes_under_the_old_defaults(cli, tmp_path, name):
    run = shutil.copytree(FIXTURES / name, tmp_path / name)
    flags = ["--task", "tiny", "--steps", 4, *FLAGS[name]]
    result = cli("train", name, *flags, "--out", run, "--resume")
    assert result.status == 0, result.err
    assert_finished_as_released(run)
    assert json.loads((run / "run.json").read_text())["filters_data"] is False


@pytest.mark.parametrize("name", ["dqn", "rloo"])
def test_so_does_the_same_program(tmp_path, name):
    run = shutil.copytree(FIXTURES / name, tmp_path / name)
    saved = json.loads((run / "run.json").read_text())["settings"]
    model = Checkpoint.load(run).decoder.config
    own = {"batch_size": 2, "replay_size": 2} if name == "dqn" else {}
    settings = RunSettings(task="tiny", model=model, evaluations=2, shaping=saved["shaping"])
    train(load_method(name)(**own), run, settings, resume=True)
    assert_finished_as_released(run)


def test_the_implied_discount_is_spelled_out_on_loading():
    assert load_run(FIXTURES / "dqn").method.gamma == 0.3


def test_an_older_run_is_not_estimated_on_its_own_log(cli):
    result = cli("estimate", FIXTURES / "dpo", "--log", LOG, "--columns", "translation=target")
    assert result.status == 1 and "was trained on rows" in result.err
