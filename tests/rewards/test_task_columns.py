"""A task's further columns, and whole groups of episodes, reach rewards and shaping."""

import json

import gymnasium as gym
import numpy as np
import pytest

from mtgym.rewards import BonusShaping, Reward, batched, make_reward
from mtgym.training import RunSettings, load_method, train
from oracles import table_context

WEIGHTS = [3.0, 5.0, 7.0]


@pytest.fixture
def task(tmp_path):
    for split in ("train", "dev"):
        rows = [
            {"translation": {"de": f"{split} Hund", "en": "a dog"}, "weight": weight, "domain": "x"}
            for weight in WEIGHTS  # one source, so only its row can tell the weight
        ]
        (tmp_path / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path


class Weighted(Reward):
    def score(self, sources, hypotheses, references, weight):
        return np.array(weight)


@pytest.mark.parametrize(
    "pay",
    [
        {"reward": lambda source, hypothesis, references, weight: weight},
        {"reward": lambda source, hypothesis, references, **columns: columns["weight"]},
        {"reward": batched(lambda sources, hypotheses, references, *, weight: weight)},
        {"reward": lambda completions, weight, **others: weight},
        {"reward": Weighted()},
        {"reward": "length", "shaping": BonusShaping(lambda step, weight: weight)},
    ],
)
def test_a_function_gets_the_columns_that_it_names(task, pay):
    env = gym.make("mtgym/Translation-v0", task=task, pair="de-en", **pay).unwrapped
    for index, weight in enumerate(WEIGHTS):
        assert env.reset(options={"index": index})[1]["columns"] == {
            "weight": weight,
            "domain": "x",
        }
        assert env.step(env.tokenizer.eos_id)[1] == weight
    envs = gym.make_vec("mtgym/Translation-v0", 3, task=task, pair="de-en", **pay)
    envs.reset(options={"index": [0, 1, 2]})
    assert envs.step([envs.tokenizer.eos_id] * 3)[1].tolist() == WEIGHTS


def test_a_potential_gets_them_too(task):
    def potential(source, prefix, references, weight):
        return weight

    envs = gym.make_vec("mtgym/Translation-v0", 3, task=task, pair="de-en", shaping=potential)
    assert envs.reset(options={"index": [0, 1, 2]})[1]["columns"]["weight"].tolist() == WEIGHTS
    assert envs.step(envs.tokenizer.encode("a")[:1] * 3)[1].tolist() == WEIGHTS


@pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")
def test_a_run_pays_by_column_in_training_and_on_dev(task):
    (task / "mine.py").write_text("def pay(source, hypothesis, references, weight): return weight")
    settings = RunSettings(task=str(task), pair="de-en", reward=f"{task}/mine.py:pay", steps=1)
    last = train(load_method("rloo")(batch_size=3), task / "run", settings).metrics()[-1]
    assert last["reward"] == last["dev_reward"] == 5


def test_a_reward_is_given_all_episodes_of_a_rollout_at_once(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mtgym.rewards import Reward\n"
        "class Siblings(Reward):\n"
        "    def score(self, sources, hypotheses, references):\n"
        "        return [sources.count(source) for source in sources]\n"
    )
    context = table_context(load_method("rloo")(), reward=f"{tmp_path}/mine.py:Siblings")
    rollout = context.rollout(context.batch([0, 1, 2]), samples=100)  # more than the rows
    assert (rollout.totals == 100).all()
    assert context.spent.reward_calls == 300


def test_a_trl_function_without_a_verdict_gives_no_advantage():
    def penalty(completions, **columns):
        return [None if text == "?" else -len(text) for text in completions]

    scores = make_reward(penalty).score(list("aaab"), ["x", "xxx", "?", "x" * 9], [["r"]] * 4)
    assert scores.tolist() == [-1, -3, -2, -9]


def test_trls_own_function_for_chats_works():
    trl = pytest.importorskip("trl.rewards")
    hypotheses = ["", "<think>a</think> cat"]
    scores = make_reward(trl.think_format_reward).score(["a", "b"], hypotheses, [["r"]] * 2)
    assert scores.tolist() == [0, 1]
