"""`sb3-ppo`, `sb3-a2c` and `sb3-dqn`. Their seeds and resumes are tested with every method's."""

import pickle
import sys

import cloudpickle
import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.checks import gradient as gradient_check
from mtgym.envs import IDLE
from mtgym.training import RunSettings, load_method, train
from oracles import (
    exact_log_probs,
    exact_rewards,
    table_context,
    table_gradient,
    table_row,
    take_log,
)
from run_outcomes import TINY, interrupt_at, outcome

PPO, A2C, DQN = (load_method(f"sb3-{name}") for name in ("ppo", "a2c", "dqn"))
PLAIN_SGD = {"optimizer": "sgd", "lr": 1.0, "lr_warmup": 0.0, "clip_norm": 0.0}


def update(method, context):
    """Each episode's sentence and actions, as the environment saw them."""
    envs, episodes, rows = context.envs, [], {}
    reset, step = envs.reset, envs.step

    def recorded_reset(*, options, seed=None):
        started = {row: (i, []) for row, i in enumerate(np.ravel(options["index"])) if i != IDLE}
        rows.update(started)
        episodes.extend(started.values())
        return reset(options=options, seed=seed)

    def recorded_step(actions):
        result = step(actions)
        for row in list(rows):
            (rows.pop(row) if result[2][row] else rows[row])[1].append(int(actions[row]))
        return result

    envs.reset, envs.step = recorded_reset, recorded_step
    method.update(context, [context.next_batch(method.batch_size)])
    del envs.reset, envs.step
    return episodes


@pytest.mark.parametrize(
    "method",
    [
        PPO(epochs=1, gae_lambda=1.0, batch_size=5, kl=0, **PLAIN_SGD),
        PPO(epochs=1, gae_lambda=0.5, batch_size=5, kl=0, **PLAIN_SGD),
        A2C(batch_size=25, samples=11, kl=0, **PLAIN_SGD),  # more than the environment has rows
        A2C(batch_size=5, centre=False, temperature=1.5, kl=0, **PLAIN_SGD),
    ],
    ids=["ppo", "gae", "waves", "uncentred"],
)
def test_the_first_step_is_the_policy_gradient_averaged_over_tokens(method):
    """The value head starts at 0, so Aₜ is λ^(T − t) times the reward less its baseline."""
    context = table_context(method)
    before = context.checkpoint.decoder.table.detach().clone()
    episodes = update(method, context)
    decoder = context.decoder
    moved, decoder.table.data = decoder.table.detach() - before, before

    paid = torch.cat([exact_rewards(context.dataset, i, [y]) for i, y in episodes])
    groups = paid.view(-1, method.samples)
    others = (groups.sum(dim=1, keepdim=True) - groups).flatten() / (method.samples - 1)
    objective, tokens = 0, sum(len(y) for _, y in episodes)
    for (index, y), advantage in zip(episodes, paid - others * method.centre, strict=True):
        sums = exact_log_probs(
            decoder, index, [y[: t + 1] for t in range(len(y))], method.temperature
        )
        decay = method.gae_lambda ** torch.arange(len(y)).flip(0)
        objective += advantage * (decay * sums.diff(prepend=sums.new_zeros(1))).sum() / tokens
    assert moved.abs().max() > 1e-3
    torch.testing.assert_close(
        moved.double(), table_gradient(objective, decoder), atol=1e-6, rtol=1e-3
    )
    assert context.spent.episodes == len(episodes) == method.batch_size * method.samples
    assert take_log(context)["reward"] == pytest.approx(paid.mean().item())


@pytest.mark.parametrize("kind", [PPO, A2C])
def test_mtgym_check_accepts_the_declared_bias_and_finds_no_other(kind, monkeypatch):
    monkeypatch.setattr(gradient_check, "_EPISODES", 0)  # the fewest updates
    monkeypatch.setattr(gradient_check, "_BASELINES", ("none",))
    bias = gradient_check.check_gradient(kind(), RunSettings())[0]
    assert bias.passed and "as declared" in bias.message
    assert bias.figures["across"]["low"] < 0 < bias.figures["across"]["high"]


def test_collecting_from_the_cache_gives_a_ratio_of_1(tmp_path):
    settings = RunSettings(steps=2, evaluations=1)
    run = train(PPO(lr=0.0, batch_size=8), tmp_path / "run", settings)
    for record in run.metrics()[1:]:
        assert record["approx_kl"] < 1e-7
        assert record["clip_fraction"] == 0
        assert abs(record["kl"]) < 1e-6


@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_dqn_remembers_the_real_steps_and_no_others(epsilon):
    method = DQN(batch_size=6, temperature=0.0, epsilon=epsilon, lr=0.0)
    context = table_context(method)
    decoder, sources = context.decoder, context.dataset.source_ids
    best = (decoder.table + decoder.masked_bias).argmax(dim=-1)
    wanted, is_greedy = [], []
    for index, y in update(method, context) + update(method, context):
        paid = exact_rewards(context.dataset, index, [y]).item()
        for t, action in enumerate(y):
            ends = t == len(y) - 1
            after = [] if ends else y[: t + 1]
            wanted.append((list(sources[index]), y[:t], action, after, ends, round(paid * ends, 4)))
            is_greedy.append(action == best[table_row(decoder, index, y[:t])])
    assert all(is_greedy) == (epsilon == 0)

    def ids(seen, key, row):
        return seen[key][row, 0, : seen[f"{key}_length"][row, 0, 0]].tolist()

    replay = method.replay
    kept = [
        (
            ids(replay.observations, "source", row),
            ids(replay.observations, "prefix", row),
            replay.actions[row].item(),
            ids(replay.next_observations, "prefix", row),
            replay.dones[row].item(),
            round(replay.rewards[row].item(), 4),
        )
        for row in range(replay.size())
    ]
    assert sorted(kept) == sorted(wanted)


@pytest.mark.parametrize(
    "method",
    [PPO(batch_size=4), A2C(optimizer="rmsprop", batch_size=4), DQN(epsilon=0.3, replay_size=500)],
    ids=["ppo", "a2c", "dqn-with-a-full-buffer"],
)
def test_a_resume_is_exact_and_unpickles_nothing(method, tmp_path, monkeypatch):
    for module, name in ((pickle, "load"), (pickle, "loads"), (cloudpickle, "loads")):
        original = getattr(module, name)
        # numba keeps its own compiled functions as pickles
        monkeypatch.setattr(module, name, only_for_numba(original))
    monkeypatch.delattr(torch, "load")
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    whole = train(method, tmp_path / "whole", TINY)
    with pytest.raises(KeyboardInterrupt):
        train(method, tmp_path / "broken", TINY, on_step=interrupt_at(3))
    assert outcome(train(method, tmp_path / "broken", TINY, resume=True)) == outcome(whole)
    assert np.random.get_state()[1].tolist() == before  # noqa: NPY002


def only_for_numba(function):
    def guarded(*arguments, **options):
        assert sys._getframe(1).f_globals["__name__"].startswith("numba")
        return function(*arguments, **options)

    return guarded


def test_a_wrappers_pay_reaches_sb3_but_not_for_idle_rows(tmp_path):
    path = tmp_path / "wrappers.py"
    path.write_text(
        "from gymnasium.wrappers.vector import TransformReward\n"
        "def per_step(envs): return TransformReward(envs, lambda paid: paid * 0 + 1)\n"
        "def broken(envs): return TransformReward(envs, lambda paid: paid + float('nan'))\n"
    )
    method = A2C(centre=False, batch_size=3)
    context = table_context(method, wrapper=(f"{path}:per_step",))
    lengths = [len(y) for _, y in update(method, context)]
    logged = take_log(context)
    assert logged["reward"] == pytest.approx(np.mean(lengths))
    returns = [left + 1 for length in lengths for left in range(length)]
    assert logged["advantage"] == pytest.approx(np.mean(returns))
    assert logged["score"] < 1

    with pytest.raises(MtgymError, match="A wrapper paid NaN"):
        update(method, table_context(method, wrapper=(f"{path}:broken",)))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (PPO, {"samples": 1}, "--no-centre"),
        (A2C, {"entropy": 0.1}, "--kl 0"),
        (DQN, {"epsilon": 2}, "epsilon must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, options, message):
    with pytest.raises(MtgymError, match=message):
        kind(**options)
