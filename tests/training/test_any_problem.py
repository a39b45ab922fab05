"""Training with --env: the same agents on a problem that is not plain translation."""

import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.models.observation_policy import ObservationPolicy
from mtgym.plugins import load_object
from mtgym.search import Translator
from mtgym.training import BaseMethod, RunSettings, evaluate, load_method, train
from mtgym.training.run_state import RunState
from run_outcomes import interrupt_at, outcome, weights

POST_EDITING = f"{Path(__file__).parents[2] / 'examples' / 'post_editing.py'}:PostEditing"
AGENTS = [
    "reinforce",
    "scst",
    "rloo",
    "ppo",
    "grpo",
    "actor-critic",
    "td-actor-critic",
    "dqn",
    "q-learning",
]
USER_FILE = """
import gymnasium as gym
import numpy as np

PAY = np.random.default_rng(0).random((3, 2, 2, 2))

class Coins(gym.Env):
    '''Two steps. After the first a coin is tossed and shown, and a first action of 0 may stop.'''
    action_space = gym.spaces.Discrete(2, start=5)
    observation_space = gym.spaces.Box(-9, 9, (3,), np.float32)

    def __init__(self, task="tiny", pair=None, split="train", flaw=None, bonus=0):
        self.flaw, self.bonus = flaw, bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index, self.first = (options or {}).get("index", 0), None
        return np.array([self.index, -1, -1], np.float32), {}

    def step(self, action):
        action -= 5
        if self.flaw == "raises":
            raise KeyError("mine")
        if self.first is None or self.flaw == "endless":
            self.first, self.coin = action, self.np_random.integers(2)
            seen = np.array([self.index, action, self.coin], np.float32)
            if action + self.coin == 0 and self.flaw != "endless":
                return seen, 0.5, True, False, {"hypothesis": "", "statistics": {"steps": 1}}
            return seen, 0.1 * action, False, False, {}
        pay = np.nan if self.flaw == "nan" else PAY[self.index, self.first, self.coin, action]
        info = {"hypothesis": "cat", "statistics": {"steps": 2.5 + self.bonus, "note": "text"}}
        return np.zeros(3, np.float32), pay, True, False, {} if self.flaw == "mute" else info

def continuous(**arguments):
    env = Coins()
    env.action_space = gym.spaces.Box(0, 1)
    return env
"""
COINS = RunSettings(env="mine.py:Coins", steps=4, evaluations=4)


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USER_FILE)
    monkeypatch.chdir(tmp_path)


def coins_context(method, **settings):
    dataset = Dataset("tiny")
    torch.manual_seed(0)
    policy = ObservationPolicy(dataset.tokenizer, 3, 2, width=4)
    policy.layers[-1].weight.data.normal_(0, 0.1)
    checkpoint = Checkpoint(policy, "tiny", "es-en")
    return RunState(method, checkpoint, dataset, replace(COINS, **settings)).context


def exact_value(policy, temperature):
    """The expected total over every index, action and coin, from the rules as they are written."""
    pay = load_object("mine.py:PAY")

    def p(*seen):
        return (policy._read(torch.tensor([seen]))[0][0] / temperature).softmax(dim=0)

    value = 0
    for index, first, coin in product(range(3), range(2), range(2)):
        later = p(index, first, coin) @ torch.tensor(pay[index, first, coin]).float() + 0.1 * first
        value = value + p(index, -1, -1)[first] * (later if first + coin else 0.5) / 6
    return value


@pytest.mark.parametrize("name", ["rloo", "scst", "actor-critic"])
def test_the_mean_gradient_of_interactive_episodes_is_the_exact_one(name):
    method = load_method(name)(kl=0.0, samples=8, temperature=0.8)
    context = coins_context(method)
    learned = list(context.decoder.parameters())

    def gradient(value):
        return torch.cat([each.flatten() for each in torch.autograd.grad(value, learned)])

    exact = gradient(exact_value(context.decoder, 0.8))
    batch = context.batch([0, 1, 2] * 8)
    estimates = torch.stack([-gradient(method.loss(context, batch)) for _ in range(80)])
    error = (estimates.var(dim=0).sum() / len(estimates)).sqrt()
    assert error < 0.12 * exact.norm()  # or the test could not see a bias
    assert (estimates.mean(dim=0) - exact).norm() < 3 * error


def test_a_rollout_holds_what_was_observed_and_is_counted_once():
    context = coins_context(load_method("rloo")())
    rollout = context.rollout(context.batch([2, 0]), samples=20, temperature=0.7)
    played = rollout.sequences
    assert played.observed[:, 0, 0].tolist() == [2] * 20 + [0] * 20
    went_on = played.lengths == 2
    assert torch.equal(played.observed[went_on, 1, 1].long(), played.tokens[went_on, 0])
    assert torch.equal(rollout.statistics["steps"], torch.where(went_on, 2.5, 1.0))
    scored = context.predict(rollout.batch, played).at_temperature(0.7).log_probs
    assert torch.allclose(scored, rollout.log_probs, atol=1e-6)
    assert (context.spent.episodes, context.spent.reward_calls) == (40, 40)
    with pytest.raises(MtgymError, match="episodes that were played"):
        context.predict(rollout.batch, Sequences(played.tokens, played.lengths))


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_resumes_as_if_unbroken(name):
    method = load_method(name)(batch_size=3)
    whole = train(method, "whole", COINS)
    with pytest.raises(KeyboardInterrupt):
        train(method, "broken", COINS, on_step=interrupt_at(2))
    assert outcome(train(method, "broken", COINS, resume=True)) == outcome(whole)
    assert 1 <= whole.metrics()[-1]["statistics/steps"] <= 2.5


@pytest.mark.parametrize(("name", "episodes"), [("ppo", 4000), ("dqn", 4000)])
def test_the_example_is_learned_from_one_command(name, episodes, cli):
    flags = "--env", POST_EDITING, "--episodes", episodes, "--evaluations", 2, "--out", "run"
    assert cli("train", name, *flags).status == 0
    figures = json.loads(cli("evaluate", "run", "--json").out)
    drafts = load_object(POST_EDITING)(split="test").corpus
    wrong = [
        len(draft.split()) - len(reference.split())
        for draft, (reference,) in zip(drafts.columns["draft"], drafts.references, strict=True)
    ]
    assert figures["bleu"] > 75  # the drafts have 58
    assert figures["edits"] == pytest.approx(np.mean(wrong), rel=0.5)


def test_options_reach_the_environment_in_training_and_evaluation(cli):
    flags = "--env", "mine.py:Coins", "--env-option", "bonus=1e3", "--steps", 1, "--out", "run"
    assert cli("train", "rloo", *flags).status == 0
    assert json.loads(Path("run/run.json").read_text())["settings"]["select_by"] == "reward"
    assert json.loads(cli("evaluate", "run", "--json").out)["steps"] > 300
    assert evaluate("run", env_option=["bonus=0"]).statistics["steps"] <= 2.5
    assert (
        "Cannot resume" in cli("train", "rloo", *flags[-2:], "--resume", *flags[2:3], "bonus=2").err
    )


def test_code_that_only_a_checkpoint_names_runs_only_if_training_ran_that_very_file(cli):
    train("rloo", "run", replace(COINS, steps=1))
    shutil.copy2("mine.py", "copy.py")
    Path("copy.py").replace("mine.py")
    assert "If you trust it, add --env" in cli("evaluate", "run").err
    assert cli("evaluate", "run", "--env", "mine.py:Coins").status == 0


def test_resuming_in_another_folder_does_not_take_its_file_of_the_same_name(monkeypatch):
    train("rloo", "run", replace(COINS, steps=1))
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("mine.py").write_text(USER_FILE.replace("0.5", "5"))
    with pytest.raises(MtgymError, match="folder in which it was started"):
        train("rloo", "../run", COINS, resume=True)
    Path("mine.py").write_text(USER_FILE)
    assert train("rloo", "../run", COINS, resume=True).metrics()[-1]["steps"] == 4


def test_a_policy_cannot_be_used_outside_its_environment():
    train("rloo", "run", replace(COINS, steps=1))
    for use, cause in [
        (lambda: Translator.load("run").translate(["gato"]), "evaluate"),
        (lambda: evaluate("run", beam=5), "only decode greedily"),
        (lambda: evaluate("run", env="mtgym/Grammar-v0"), "has 3 inputs"),
        (lambda: train("rloo", "more", RunSettings(init="run")), "--env"),
        (lambda: train("rloo", "more", replace(COINS, init="pretrained")), "--env-option init="),
    ]:
        with pytest.raises(MtgymError, match=cause):
            use()


@pytest.mark.parametrize("name", ["mle", "mert", "mrt", "mixer", "dpo", "sb3-ppo", "bso"])
def test_a_method_that_cannot_play_is_refused_in_one_line(name, cli):
    result = cli("train", name, "--env", "mine.py:Coins", "--out", "run")
    assert result.status
    assert result.err.count("\n") == 1
    assert f"{name} cannot train with --env" in result.err
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": "mine.py:continuous"}, "Discrete actions"),
        ({"env": "mtgym/Grammer-v0"}, "Did you mean"),
        ({"env": "CartPole-v1"}, "unexpected keyword argument 'task'"),
        ({"reward": "chrf"}, "unexpected keyword argument 'reward'"),
        ({"env_option": "flaws=1"}, "unexpected keyword argument 'flaws'"),
        ({"env_option": "flaw"}, "NAME=VALUE"),
        ({"env_option": "split=test"}, "--split"),
        ({"env_option": "flaw=raises"}, "failed on sentence 0: KeyError: 'mine'"),
        ({"env_option": "flaw=nan"}, "finite number"),
        ({"env_option": "flaw=mute"}, "hypothesis"),
        ({"env_option": "flaw=endless"}, "has not ended"),
        ({"max_length": 3}, "--max-length"),
    ],
)
def test_a_broken_contract_is_named(changes, cause, monkeypatch):
    monkeypatch.setattr("mtgym.envs.episodes.MOST_STEPS", 20)
    with pytest.raises(MtgymError, match=cause):
        train("rloo", "run", replace(COINS, **changes))


def test_a_registered_id_of_a_users_trains_as_its_class_does(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Coins-v0", load_object("mine.py:Coins"))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    runs = [train("rloo", env[-2:], replace(COINS, env=env)) for env in (COINS.env, spec.id)]
    assert torch.equal(*map(weights, runs))


def test_shuffled_pay_tells_nothing_of_the_episode():
    context = coins_context(load_method("rloo")(), shuffle_rewards=True)
    rollout = context.rollout(context.batch([0]), samples=600)
    stopped = rollout.totals[0, rollout.sequences.lengths == 1]  # each truly earns 0.5
    assert (stopped != 0.5).float().mean() > 0.5
    assert stopped.mean().item() == pytest.approx(rollout.totals.mean().item(), abs=0.07)
    with pytest.raises(MtgymError, match="true rewards"):
        _ = context.envs


def test_rloo_learns_the_grammar_through_its_environment():
    settings = RunSettings(env="mtgym/Grammar-v0", evaluations=1)
    assert evaluate(train("rloo", "run", settings).path).scores.bleu >= 90


WRAPPING_FILE = """
import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorObservationWrapper, VectorWrapper
from mtgym.rewards import Reward

class Lengths(gym.ObservationWrapper):
    observation_space = gym.spaces.Box(0, 99, (2,), np.int64)
    def observation(self, seen): return np.hstack([seen["source_length"], seen["prefix_length"]])

class Deaf(gym.Wrapper):
    def reset(self, *, seed=None, options=None): return self.env.reset(seed=seed)[0], {}

class Copying(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={**options})

def forwards(**arguments): return gym.make("mtgym/Grammar-v0", **arguments)
def tiny(task="tiny", **arguments):
    return Lengths(gym.make("mtgym/Translation-v0", task=task, **arguments))
def deaf(**arguments): return Deaf(tiny(**arguments))
def copying(**arguments): return Copying(tiny(**arguments))
def on_test(**arguments): return forwards(split="test")
def scaled(**arguments): return gym.wrappers.NormalizeObservation(tiny(**arguments))
def scaled_pay(**arguments): return gym.wrappers.NormalizeReward(tiny(**arguments))

class DeafRows(VectorWrapper):
    def reset(self, *, seed=None, options=None): return self.env.reset(seed=seed)

class Wider(VectorObservationWrapper):
    def observations(self, seen): return np.hstack([seen, seen])

class Broken(VectorObservationWrapper):
    def observations(self, seen): raise KeyError("mine")

class Settlings(Reward):
    count = 0
    def settle(self): self.count += 1
    def score(self, sources, hypotheses, references): return np.full(len(sources), self.count)

def five(source, hypothesis, references): return 5

class Strict(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(0, 9, (1,))
    def __init__(self, task, pair, split, reward): self.reward = reward
    def reset(self, *, seed=None, options=None): return np.array([options["index"]], float), {}
    def step(self, action):
        paid = self.reward.score(["gato"], ["cat"], [["cat"]])
        info = {"hypothesis": "cat", "statistics": {"paid": torch.tensor(paid[0])}, "score": None}
        return np.zeros(1), paid, False, True, info
"""
SHORT = RunSettings(steps=1, evaluations=1)


@pytest.fixture
def wrapping(mine):
    Path("more.py").write_text(WRAPPING_FILE)


@pytest.mark.parametrize(
    ("env", "changes", "cause"),
    [
        ("more.py:deaf", {}, r"options\['index'\]"),
        ("more.py:on_test", {}, "pass on its task, pair and split"),
        ("more.py:scaled", {}, "no checkpoint holds"),
        ("more.py:scaled_pay", {}, "as a --wrapper"),
        ("more.py:tiny", {"wrapper": "more.py:Wider"}, "single_observation_space"),
        (
            "more.py:tiny",
            {"wrapper": "more.py:Broken"},
            "wrapper failed in reset.*KeyError: 'mine'",
        ),
        ("more.py:tiny", {"precision": "bfloat16"}, "--precision"),
        ("mtgym/Grammar-v0", {"wrapper": "more.py:DeafRows"}, "other sentences"),
        ("mtgym/Grammar-v0", {"env_option": "show_references=true"}, "sets the environment's show"),
    ],
)
def test_what_would_give_wrong_figures_is_refused(env, changes, cause, wrapping):
    with pytest.raises(MtgymError, match=cause):
        train("rloo", "run", replace(SHORT, env=env, **changes))


@pytest.mark.parametrize(("name", "task"), [("forwards", "grammar"), ("copying", "tiny")])
def test_a_function_keeps_the_default_task_of_what_it_wraps(name, task, wrapping):
    run = train(load_method("rloo")(batch_size=2), "run", replace(SHORT, env=f"more.py:{name}"))
    assert Checkpoint.load(run.last).task == task


def test_a_wrapped_environment_neither_settles_the_reward_nor_hides_its_calls(wrapping):
    dataset = Dataset("tiny")
    policy = ObservationPolicy(dataset.tokenizer, 2, dataset.tokenizer.vocab_size)
    settings = RunSettings(env="more.py:tiny", reward="more.py:Settlings", shaping="potential")
    context = RunState(BaseMethod(), Checkpoint(policy, "tiny", "es-en"), dataset, settings).context
    rollout = context.rollout(context.next_batch(1), samples=40)
    assert rollout.totals.tolist() == [[1] * 40]
    assert context.spent.reward_calls == rollout.mask.sum() > 40


def test_evaluation_gives_the_environment_the_reward_that_it_was_trained_with(wrapping, cli):
    settings = replace(SHORT, env="more.py:Strict", task="tiny")
    assert evaluate(train("rloo", "bleu", settings).path).statistics == {"paid": pytest.approx(1)}
    run = train("rloo", "run", replace(settings, reward="2*more.py:five"))
    assert run.metrics()[-1]["reward"] == evaluate("run").statistics["paid"] == 10
    Path("more.py").write_text(WRAPPING_FILE.replace("return 5", "return 6"))
    flags = "evaluate", "run", "--json", "--env", "more.py:Strict"
    assert "add --reward '2*more.py:five'" in cli(*flags).err
    assert json.loads(cli(*flags, "--reward", "2*more.py:five").out)["paid"] == 12
