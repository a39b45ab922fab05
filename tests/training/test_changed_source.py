"""Wrappers of the plain problem that change what the decoder sees, or would if they could."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.training import BaseMethod, RunSettings, evaluate, load_method, train
from mtgym.training.run_state import RunState
from oracles import table_run
from run_outcomes import interrupt_at, outcome

WAIT_ONE = f"{Path(__file__).parents[2] / 'examples' / 'wait_k.py'}:WaitOne"
TINY = RunSettings(task="tiny", steps=2, evaluations=1)
USER_FILE = """
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper, VectorWrapper
from gymnasium.wrappers import vector

class OtherActions(VectorActionWrapper):
    def actions(self, actions): return np.where(actions == 4, 5, actions)

class NoPrefix(VectorObservationWrapper):
    def observations(self, seen): return seen | {"prefix": 0 * seen["prefix"]}

class UnknownIds(VectorObservationWrapper):
    def observations(self, seen): return seen | {"source": seen["source"] + 99}

class OtherSentences(VectorWrapper):
    def reset(self, *, seed=None, options=None): return self.env.reset(seed=seed)

class Later(VectorObservationWrapper):
    calls = 0
    def observations(self, seen):
        self.calls += 1
        return seen | {"source_length": seen["source_length"] * (self.calls < 8)}

class Declared(Later):
    changes_source = True

class Dropout(VectorObservationWrapper):
    def observations(self, seen):
        lost = self.np_random.random(seen["source"].shape) < 0.3
        return seen | {"source": np.where(lost, 0, seen["source"])}

class Peeking(VectorWrapper):
    def step(self, actions):
        *outcome, info = self.env.step(actions)
        "hypothesis" in info and info["references"]
        return *outcome, info

def flatten(envs): return vector.FlattenObservation(envs)
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USER_FILE)
    monkeypatch.chdir(tmp_path)


def test_each_token_is_drawn_and_trained_on_the_source_that_was_shown():
    checkpoint = Checkpoint.load("pretrained")
    dataset = Dataset(split="dev", tokenizer=checkpoint.decoder.tokenizer)
    context = RunState(BaseMethod(), checkpoint, dataset, RunSettings(wrapper=WAIT_ONE)).context
    batch, decoder = context.batch([3, 40]), context.decoder
    rollout = context.rollout(batch, samples=3)

    def one_by_one(row, tokens):
        source = batch.sources.tolist()[row // 3]
        for t in range(len(tokens)):
            shown, written = ([each[: t + 1]] for each in (source, tokens))
            yield decoder.score(*map(Sequences.from_lists, (shown, written))).log_probs[0, t]

    played = enumerate(rollout.sequences.tolist())
    expected = torch.stack([each for row, tokens in played for each in one_by_one(row, tokens)])
    scored = context.predict(batch, rollout.sequences).log_probs[rollout.mask]
    assert torch.allclose(rollout.log_probs[rollout.mask], expected, atol=1e-4)
    weight = next(decoder.parameters())
    gradients = [torch.autograd.grad(each.sum(), weight)[0] for each in (scored, expected)]
    assert torch.allclose(*gradients, atol=1e-3)


def test_a_hidden_source_lowers_dev_bleu_in_the_run_and_in_evaluate():
    run = train("rloo", "run", RunSettings(wrapper=WAIT_ONE, steps=1, evaluations=1))
    start, end = (record["dev_bleu"] for record in run.metrics())
    assert start < evaluate("pretrained", split="dev").scores.bleu - 5
    assert evaluate(run.last, split="dev").scores.bleu == pytest.approx(end)
    assert evaluate(run.last, split="dev", env="mtgym/Translation-v0").scores.bleu > end + 5


def test_a_wrapper_that_draws_random_numbers_resumes_as_if_unbroken():
    method = load_method("rloo")(batch_size=3)
    settings = replace(TINY, wrapper="mine.py:Dropout", steps=3, evaluations=3)
    with pytest.raises(KeyboardInterrupt):
        train(method, "broken", settings, on_step=interrupt_at(1))
    resumed = train(method, "broken", settings, resume=True)
    assert outcome(resumed) == outcome(train(method, "whole", settings))


def test_editing_a_wrappers_file_does_not_reach_the_run():
    def edit(record):
        Path("mine.py").write_text("half typed (")

    run = train("rloo", "run", replace(TINY, wrapper="mine.py:Declared"), on_step=edit)
    assert "dev_bleu" in run.metrics()[-1]


@pytest.mark.parametrize(
    ("wrapper", "cause"),
    [
        ("OtherActions", "changes the actions"),
        ("NoPrefix", "only the values of source"),
        ("flatten", "only the values of source"),
        ("UnknownIds", "as integers from 0"),
        ("OtherSentences", "other sentences"),
        ("Later", "changes_source = True"),
        ("Peeking", "reads no references"),
    ],
)
def test_a_wrapper_that_cannot_be_honoured_is_refused(wrapper, cause):
    with pytest.raises(MtgymError, match=cause):
        train("rloo", "run", replace(TINY, wrapper=f"mine.py:{wrapper}"))


def test_a_wrapper_may_declare_a_change_that_comes_late():
    run = train("dqn", "run", replace(TINY, wrapper="mine.py:Declared"))
    assert Checkpoint.load(run.last).problem["wrapper"] == [f"{Path.cwd() / 'mine.py'}:Declared"]


@pytest.mark.parametrize("name", ["mle", "mrt", "expert-iteration", "sb3-ppo", "mert"])
def test_a_method_that_would_bypass_the_wrapper_is_refused(name):
    with pytest.raises(MtgymError, match=f"^{name} (cannot train|scores text)"):
        train(name, "run", replace(TINY, wrapper=WAIT_ONE))


@pytest.mark.parametrize(("name", "sees"), [("rloo", False), ("mixer", True)])
def test_only_a_method_that_reads_references_finds_them_in_its_environment(name, sees):
    envs = table_run(load_method(name)()).context.envs
    envs.reset(options={"index": 0})
    info = envs.step([envs.tokenizer.eos_id] * envs.num_envs)[-1]
    assert ("references" in info) == sees
