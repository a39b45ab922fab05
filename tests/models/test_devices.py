"""The path for devices other than the CPU, on a pretend one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

DECODERS = ["transformer", "llama", "marian", "mbart"]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    script = Path(__file__).parents[1] / "device_probes.py"
    command = [sys.executable, script, tmp_path_factory.mktemp("models")]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def test_the_device_refuses_the_hosts_tensors(found):
    assert "mixes tensors" in found["mixing"]


@pytest.mark.parametrize("name", DECODERS)
def test_sampling_waits_once_a_token_and_teacher_forcing_not_for_any(found, name):
    assert isinstance(found[name], dict), found[name]
    short, long = found[name]["short"], found[name]["long"]
    assert {key: long[key] - short[key] for key in long} == {
        "sampling": 9 - 3,
        "greedy": 9 - 3,
        "forcing": 0,
    }
    assert found[name]["gap"] < 1e-3


def test_attention_copies_no_keys_for_each_query(found):
    for_each_query = 32 * 40 * 40 * 2 * 64 * 4
    assert found["largest"] < for_each_query / 10


def test_each_family_of_methods_updates_as_on_the_cpu(found):
    gaps = {name: gap for name, gap in found.items() if name.startswith("method")}
    assert gaps and all(isinstance(gap, float) and gap < 1e-3 for gap in gaps.values()), gaps
