"""What a run is charged, against a reward that keeps a count of its own."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.envs import IDLE, Meter
from mtgym.rewards import MetricReward
from mtgym.training import BaseMethod, Method, RunSettings, load_method, train
from oracles import table_context, take_log

TINY = RunSettings(task="tiny", steps=3, evaluations=1)


@given(st.integers(0, 1000), st.sampled_from(list(gym.vector.AutoresetMode)))
def test_the_meter_counts_each_call_of_the_reward(seed, mode):
    calls = []

    def reward(*sentence):
        calls.append(sentence)
        return 0.0

    envs = gym.make_vec("mtgym/Translation-v0", 5, task="tiny", reward=reward, autoreset_mode=mode)
    envs.reset(seed=seed)
    envs.action_space.seed(seed)
    ended = sum(envs.step(envs.action_space.sample())[2].sum() for _ in range(9))
    assert envs.meter == Meter(episodes=ended, reward_calls=len(calls))


def test_an_episode_that_is_given_up_counts_once_it_has_taken_a_step():
    env = gym.make("mtgym/Translation-v0", task="tiny", shaping="potential").unwrapped
    env.reset(seed=0)
    env.reset()
    assert env.meter == Meter(0, 0)
    env.step(4)
    branch = env.save_state()
    for _ in range(3):
        env.restore_state(branch)
        env.step(env.tokenizer.eos_id)
    assert env.meter == Meter(episodes=4, reward_calls=4)


def test_references_can_be_kept_out_of_info_and_frames():
    env = gym.make("mtgym/Translation-v0", task="tiny", show_references=False, render_mode="ansi")
    env.reset(options={"index": 1})
    *_, info = env.step(env.unwrapped.tokenizer.eos_id)
    assert "black" not in f"{info}{env.render()}"


def play_four_by_hand(context):
    indices = np.full(context.envs.num_envs, IDLE)
    indices[:4] = 0
    context.envs.reset(options={"index": indices})
    context.envs.step(np.full(len(indices), context.tokenizer.eos_id))


def score_two(context):
    context.reward.score(["gato"] * 2, hypotheses=["cat", "a"], references=[["cat"]] * 2)


def count_statistics(context):
    assert isinstance(context.reward, MetricReward)
    context.reward.metric.statistics(["cat"], [["cat"]])


def roll_out_six(context):
    context.rollout(context.next_batch(3), samples=2)


@pytest.mark.parametrize(
    ("work", "episodes", "reward_calls"),
    [
        (play_four_by_hand, 4, 4),
        (score_two, 2, 2),
        (count_statistics, 1, 1),
        (lambda context: context.charge(5), 5, 0),
        (lambda context: (roll_out_six(context), score_two(context)), 8, 8),
    ],
)
@pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")
def test_an_update_is_charged_for_all_that_it_scores(work, episodes, reward_calls, tmp_path):
    class Worker(BaseMethod):
        def update(self, context, batches):
            work(context)

    last = train(Worker(), tmp_path, TINY).metrics()[-1]
    assert (last["episodes"], last["reward_calls"]) == (3 * episodes, 3 * reward_calls)


@pytest.mark.parametrize("name", ["ppo", "grpo", "q-learning", "sb3-ppo", "rloo"])
def test_the_rate_follows_the_share_of_episodes_spent_before_each_update(name, tmp_path):
    method = load_method(name)(batch_size=2, lr=0.01, lr_warmup=0.0)
    records = train(
        method, tmp_path, RunSettings(task="tiny", episodes=24, evaluations=1)
    ).metrics()
    expected = [0.01 * (1 - record["episodes"] / 24) for record in records[:-1]]
    assert [record["lr"] for record in records[1:]] == pytest.approx(expected)


def test_a_method_without_an_optimiser_is_told_so(tmp_path):
    class Steps(BaseMethod):
        def update(self, context, batches):
            context.optimize(lambda item: item, [torch.zeros(())])

    with pytest.raises(MtgymError, match="has no optimiser"):
        train(Steps(), tmp_path, TINY)


@dataclass(kw_only=True)
class OwnNetwork(Method):
    def setup(self, context):
        self.network = torch.nn.Linear(1, 1)

    def loss(self, context, batch):
        play_four_by_hand(context)
        return self.network.weight.sum()


def test_a_run_that_leaves_the_scored_model_alone_is_warned_of_after_a_resume_too(tmp_path):
    with pytest.warns(MtgymWarning, match="never changed the model that is scored"):
        train(OwnNetwork(), tmp_path / "own", TINY)
    longer = RunSettings(task="tiny", steps=5, evaluations=1)
    with pytest.warns(MtgymWarning, match="never changed"):
        assert "warning" in train(OwnNetwork(), tmp_path / "own", longer, resume=True).metrics()[-1]
    assert "never changed" not in str(train("mle", tmp_path / "mle", TINY).metrics())


def test_the_rate_follows_the_budget_when_a_program_calls_update_itself():
    method = load_method("rloo")(batch_size=2, samples=2, lr=0.01, lr_warmup=0.0)
    context, rates = table_context(method, episodes=16), []
    for _ in range(4):
        method.update(context, [context.next_batch(2)])
        rates.append(take_log(context)["lr"])
    assert rates == pytest.approx([0.01, 0.0075, 0.005, 0.0025])
