"""The fixture is never to be rewritten: it stands for the runs that users already have.

It is `reinforce` on `tiny`, interrupted at step 25 of 36, a step after its last checkpoint.
"""

import shutil
from pathlib import Path

import pytest
import safetensors

from mtgym.models import Checkpoint
from mtgym.training import RunFolder, evaluate

FIXTURE = Path(__file__).parents[1] / "fixtures" / "run-format-1"


@pytest.fixture
def run(tmp_path):
    return RunFolder(shutil.copytree(FIXTURE, tmp_path / "run"))


def test_it_opens_whole(run):
    description, records = run.description(), run.metrics()
    assert (description["format"], description["method"]) == (1, "reinforce")
    assert [record["steps"] for record in records] == list(range(26))
    for path in (run.best, run.last):
        with safetensors.safe_open(path, "pt") as file:
            for name, loaded in Checkpoint.load(path).decoder.state_dict().items():
                assert loaded.equal(file.get_tensor(f"/decoder/weights/{name}"))
    assert evaluate(run.last, split="dev").scores.chrf == records[24]["dev_chrf"]


@pytest.mark.parametrize("flags", [[], ["--last", "--beam", "3"]])
def test_it_translates(flags, run, cli):
    result = cli("translate", run.path, *flags, stdin=b"un gato duerme\ngato negro\n")
    assert result.out == "a cat sleeps\nblack cat\n"


def test_it_resumes(run, cli):
    before = run.metrics()
    result = cli("train", "reinforce", "--out", run.path, "--resume")
    assert result.status == 0, result.err
    after = run.metrics()
    assert after[:25] == before[:25]
    assert [record["steps"] for record in after] == list(range(37))
    assert after[25]["lr"] == pytest.approx(before[25]["lr"])
    assert after[-1]["episodes"] == 36 * 3 * (2 + 1)
    moments = Checkpoint.load(run.last).training["context"]["optimizer"]["state"]
    assert {each["step"].item() for each in moments.values()} == {36}
