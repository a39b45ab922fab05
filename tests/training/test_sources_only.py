import gymnasium as gym
import pytest

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint
from oracles import random_table

TINY = Dataset("tiny")
REWARDS = """
def cats(source, hypothesis, references):
    return hypothesis.count("cat") / 4

def first(source, hypothesis, references):
    return hypothesis == references[0]
"""


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Checkpoint(random_table(TINY, scale=0), "tiny", "es-en", 4).save("start")
    (tmp_path / "my.py").write_text(REWARDS)
    (tmp_path / "task").mkdir()
    for split, part in {"train": slice(2), "dev": slice(2, 3)}.items():
        (tmp_path / f"task/{split}.es").write_text("\n".join(TINY.corpus.sources[part]))
    flags = ["--task", "task", "--pair", "es-en", "--init", "start", "--max-length", 4]
    return lambda method, *more: cli("train", method, *flags, "--out", "run", *more)


@pytest.mark.parametrize("method", ["rloo", "mrt"])
def test_a_reward_that_needs_no_reference_trains_on_sources_alone(train, cli, method):
    flags = ["--reward", "my.py:cats - 0.01*length", "--select-by", "reward", "--evaluations", 2]
    result = train(method, *flags, "--lr", 0.1, "--steps", 40, "--batch-size", 3)
    assert result.status == 0, result.err
    assert cli("translate", "run", stdin=b"gato negro").out.startswith("cat cat")
    assert "has only sources" in cli("evaluate", "run", "--split", "dev").err


@pytest.mark.parametrize(
    "flags",
    [
        ["rloo"],
        ["rloo", "--reward", "noisy(length + length-error)"],
        ["rloo", "--reward", "length", "--shaping", "0.5*potential(chrf)"],
        ["rloo", "--reward", "length", "--select-by", "chrf"],
        ["mle", "--reward", "length"],
    ],
)
def test_what_needs_references_says_so_before_the_run_begins(train, tmp_path, flags):
    result = train(*flags)
    assert "has only sources" in result.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_function_that_fails_for_want_of_a_reference_is_told_why(train):
    assert "no reference" in train("rloo", "--reward", "my.py:first").err


def test_the_environment_plays_sources_alone(train):
    options = {"task": "task", "pair": "es-en", "tokenizer": TINY.tokenizer}
    env = gym.make("mtgym/Translation-v0", reward="my.py:cats", **options)
    env.reset(seed=0)
    actions = [*TINY.tokenizer.encode("cat cat"), TINY.tokenizer.eos_id]
    assert [env.step(action)[1] for action in actions] == [0, 0, 0.5]
    with pytest.raises(MtgymError, match="has only sources"):
        gym.make("mtgym/Translation-v0", **options)
    with pytest.raises(MtgymError, match="has only sources"):
        gym.make("mtgym/Translation-v0", reward="length", task="task", pair="es-en")
