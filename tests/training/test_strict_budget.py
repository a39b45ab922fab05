"""Under a strict budget no run overspends, and a repeated translation costs nothing."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import torch

from mtgym import MtgymError
from mtgym.bench.run.scripts.trial import Trial, spent_by
from mtgym.data import load_task
from mtgym.errors import MtgymWarning
from mtgym.models import Checkpoint
from mtgym.training import PolicyGradient, RunSettings, load_method, load_run, train

pytestmark = pytest.mark.filterwarnings("ignore::mtgym.errors.MtgymWarning")

STRICT = RunSettings(task="tiny", episodes=100, evaluations=1, strict_budget=True)
PLAYED = []


@dataclass(kw_only=True)
class Recording(PolicyGradient):
    """Keeps each source and translation whose reward it is told."""

    batch_size: int = 2

    def advantages(self, context, rollout):
        sources = rollout.batch.indices.repeat(self.samples).tolist()
        texts = map(context.tokenizer.decode, rollout.sequences.tolist())
        PLAYED.extend(zip(sources, texts, strict=True))
        return rollout.totals


def recorded_run(folder, settings, **own):
    PLAYED.clear()
    return train(Recording(**own), folder, settings).metrics()


@pytest.mark.parametrize("changes", [{}, {"shuffle_rewards": True}, {"shaping": "potential"}])
def test_only_distinct_translations_cost(tmp_path, changes):
    last = recorded_run(tmp_path, replace(STRICT, episodes=None, steps=12, **changes))[-1]
    assert last["episodes"] == len(set(PLAYED)) < len(PLAYED) == last["episodes"] + last["repeats"]


@pytest.mark.parametrize(
    "changes",
    [
        {"reward": "noisy(bleu)"},
        {"reward": "compared(bleu)"},
        {"reward": "0.5*corpus-bleu"},
        {"strict_budget": False},
    ],
)
def test_every_episode_costs_where_the_reward_may_say_something_new(tmp_path, changes):
    last = recorded_run(tmp_path, replace(STRICT, episodes=None, steps=6, **changes))[-1]
    assert last["episodes"] == len(PLAYED) > len(set(PLAYED))


def test_nothing_is_learned_from_beyond_the_budget(tmp_path):
    records = recorded_run(tmp_path, replace(STRICT, reward="noisy(bleu)", evaluations=8))
    assert len(PLAYED) == 96 <= records[-1]["episodes"] <= 100  # 12 whole updates of 8
    assert sum("dev_bleu" in each for each in records) == 9 and records[-1]["progress"] == 1


def test_a_converged_policy_ends_after_twice_its_budget(tmp_path):
    last = recorded_run(tmp_path, STRICT, temperature=1e-3, lr=0.0)[-1]
    assert len(PLAYED) == 200 and last["episodes"] == len(set(PLAYED)) < 100


@pytest.mark.parametrize("name", ["mle", "expert-iteration", "dqn", "self-training", "sb3-ppo"])
def test_no_method_overspends(tmp_path, name):
    last = train(load_method(name)(batch_size=3), tmp_path, replace(STRICT, episodes=50)).metrics()
    assert 25 < last[-1]["episodes"] <= 50 and last[-1]["progress"] == 1


def test_self_training_pays_once_for_each_greedy_translation(tmp_path):
    method = load_method("self-training")(batch_size=2, greedy=True, lr=0.0)
    run = train(method, tmp_path / "a", replace(STRICT, episodes=20))
    sources = len(load_task("tiny").split("train"))
    assert (run.metrics()[-1]["episodes"], run.metrics()[-1]["reward_calls"]) == (sources, 0)


def test_mert_pays_nothing_for_what_its_pool_holds(tmp_path):
    strict = replace(STRICT, episodes=None, steps=2)
    free, paid = (
        train(load_method("mert")(beam=2), tmp_path / str(i), each).metrics()[-1]
        for i, each in enumerate([strict, replace(strict, strict_budget=False)])
    )
    assert free["episodes"] < paid["episodes"] == free["episodes"] + free["repeats"]


def test_in_an_env_every_episode_costs(tmp_path):
    settings = replace(STRICT, task=None, env="mtgym/Grammar-v0", episodes=30)
    last = train(load_method("rloo")(batch_size=2), tmp_path, settings).metrics()
    assert 24 <= last[-1]["episodes"] <= 30 and last[-1]["repeats"] == 0


def test_a_budget_below_one_update_says_so(tmp_path):
    with pytest.warns(MtgymWarning, match="smaller than one update"):
        assert train("mle", tmp_path, replace(STRICT, episodes=5)).metrics()[-1]["episodes"] == 0


def test_a_loaded_run_plays_without_a_limit(tmp_path):
    context = load_run(train("rloo", tmp_path, replace(STRICT, episodes=5)).path).context
    assert len(context.rollout(context.batch([0, 1]), samples=50).hypotheses) == 100


def test_a_resumed_run_remembers_what_it_paid_for(tmp_path):
    def interrupt(record):
        if "dev_bleu" in record and record["steps"]:
            raise KeyboardInterrupt

    method, settings = load_method("rloo")(batch_size=2), replace(STRICT, evaluations=2)
    whole = train(method, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(method, tmp_path / "broken", settings, on_step=interrupt)
    for _ in range(2):  # the second time it is over
        broken = train(method, tmp_path / "broken", settings, resume=True)
    counts = [[(e["episodes"], e["repeats"]) for e in run.metrics()] for run in (whole, broken)]
    assert counts[0] == counts[1] and counts[0][-1][1] > 0
    weights = [Checkpoint.load(run.last).decoder.state_dict() for run in (whole, broken)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    longer = train(method, tmp_path / "broken", replace(settings, episodes=130), resume=True)
    assert 100 < longer.metrics()[-1]["episodes"] <= 130


def new_trial(**changes):
    """A trial on `tiny`, and the episodes that it had paid for at each point of its curve."""
    points, host = [], SimpleNamespace(task=load_task("tiny"), arguments={})
    trial = Trial(replace(STRICT, **changes), host)
    host.evaluate = lambda policy: points.append(spent_by(trial)["episodes"])
    return trial, points


@pytest.mark.parametrize("rows", [1, 7])
def test_stock_sb3_stays_within_the_budget_and_gets_a_curve(rows):
    from stable_baselines3 import PPO

    from mtgym_agents.sb3 import TranslationVecEnv

    trial, points = new_trial(reward="noisy(bleu)", evaluations=8)
    envs = trial.make_env() if rows == 1 else trial.make_vec(rows, autoreset_mode="SameStep")
    envs = envs if rows == 1 else TranslationVecEnv(envs)
    model = PPO("MultiInputPolicy", envs, n_steps=64, n_epochs=1)
    model.learn(10**12, callback=lambda *_: trial.keep_training(model))
    assert 100 - rows < spent_by(trial)["episodes"] <= 100
    assert len(points) == 8 and points[0] <= rows  # the ninth is of the policy that it returns


def test_a_script_repeats_itself_for_free_until_twice_its_budget():
    trial, played = new_trial()[0], 0
    env = trial.make_env()
    while not trial.exhausted:
        env.reset(options={"index": 0})
        played += env.step(env.tokenizer.eos_id)[2]
    assert (played, spent_by(trial)["episodes"]) == (200, 1)


def test_a_script_that_passes_the_budget_by_one_episode_fails():
    trial, _ = new_trial(reward="noisy(bleu)", episodes=15)
    envs = trial.make_vec(8, autoreset_mode="SameStep")
    envs.step([envs.tokenizer.eos_id] * 8)
    assert trial.exhausted
    with pytest.raises(MtgymError, match="overspent: 16"):
        envs.step([envs.tokenizer.eos_id] * 8)


@dataclass(kw_only=True)
class Perturbing(Recording):
    """Plays under other weights and then takes them back, as evolution strategies do."""

    def update(self, context, batches):
        weight = next(context.decoder.parameters()).detach()
        weight += 100
        context.charge(8)
        weight -= 100


def test_the_dropped_update_leaves_no_trace_in_the_weights(tmp_path):
    run = train(Perturbing(), tmp_path, STRICT)
    assert next(Checkpoint.load(run.last).decoder.parameters()).abs().max() < 50
