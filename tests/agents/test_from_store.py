"""expert-iteration, dpo, cpo and ips against exact answers on `tiny`."""

import json
import math
import shutil
from collections import Counter
from itertools import product
from pathlib import Path

import pytest
import torch

from mtgym.checks import check_method
from mtgym.models import Checkpoint, Sequences
from mtgym.training import EpisodeStore, RunFolder, load_method
from mtgym_agents.replay import Replay
from oracles import (
    all_hypotheses,
    exact_log_probs,
    exact_rewards,
    expected_reward,
    table_context,
    table_gradient,
)

NAMES = ["expert-iteration", "dpo", "cpo", "ips"]


def fill(store, context, source, hypotheses):
    rewards = exact_rewards(context.dataset, source, hypotheses)
    for y, reward in zip(hypotheses, rewards.tolist(), strict=True):
        store.add_episode(source, y, reward)
    return rewards


@pytest.mark.parametrize("name", NAMES)
def test_it_passes_the_check(name):
    method = load_method(name)(replayed=8, batch_size=32 if name == "ips" else 8)
    assert [each.message for each in check_method(method) if not each.passed] == []


def test_expert_iteration_on_all_hypotheses_is_mle_on_the_best():
    method = load_method("expert-iteration")(reward_temperature=1e-4, risk=0, group_size=1000)
    context = table_context(method)
    for source in range(3):
        fill(method.store, context, source, all_hypotheses(context.tokenizer, 4))
    batch, mle = context.batch([0, 1, 2]), load_method("mle")(label_smoothing=0)
    loss = method.group_loss(context, method.recall(context, batch))
    other = table_context(mle)
    expected = table_gradient(mle.loss(other, batch), other.decoder)
    torch.testing.assert_close(table_gradient(loss, context.decoder), expected)


def test_its_risk_term_is_the_expected_regret():
    method = load_method("expert-iteration")(risk=1, risk_alpha=1, group_size=1000)
    context = table_context(method)
    fill(method.store, context, 0, all_hypotheses(context.tokenizer, 4))
    groups = method.recall(context, context.batch([0]))
    both = method.group_loss(context, groups)
    method.risk = 0
    regret = both - method.group_loss(context, groups)
    exact = 1 - expected_reward(context.decoder, context.dataset, 0)
    gradients = (table_gradient(each, context.decoder) for each in (regret, exact))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-4)


def test_it_pays_once_for_a_translation_and_stops_at_a_perfect_one():
    method, visits = load_method("expert-iteration")(), 25
    context, solved = table_context(method, scale=0.0), {}
    for _ in range(visits):
        method.explore(context, context.batch([0, 1, 2, 0]))
        for source in range(3):
            known = method.store.translations(source)
            if any(each.mean_reward == 1 for each in known):
                assert solved.setdefault(source, len(known)) == len(known)
    assert solved
    paid = Counter((each.source, tuple(each.tokens)) for each in method.store)
    repeats = visits - 1  # one at each visit measures the noise
    assert context.spent.reward_calls == len(method.store) == len(paid) + repeats


def test_under_noise_it_asks_again_before_it_believes_a_leader():
    method = load_method("expert-iteration")()
    context = table_context(method, scale=0.0, reward="noisy(bleu, std=0.4)")
    for _ in range(40):
        method.explore(context, context.batch([0, 1, 2]))
    assert method.store.noise.variance == pytest.approx(0.16, rel=0.5)  # seeds vary by a fifth
    for source in range(3):
        estimate, leader = method.store.ranked(source)[0]
        true = exact_rewards(context.dataset, source, [list(leader.tokens)]).item()
        assert leader.episodes > 1
        assert estimate < true + 0.15


def test_dpo_with_bradley_terry_labels_reaches_the_tilted_warm_start():
    method = load_method("dpo")(beta=0.4, label_temperature=1, group_size=100)
    context = table_context(method, max_length=2)
    hypotheses = all_hypotheses(context.tokenizer, 2)
    rewards = fill(method.store, context, 1, hypotheses)
    expected = (exact_log_probs(context.decoder, 1, hypotheses).detach() + rewards / 0.4).softmax(0)
    groups = method.recall(context, context.batch([1]))
    optimizer = torch.optim.Adam(context.decoder.parameters(), lr=0.1)
    for _ in range(200):
        optimizer.zero_grad()
        method.group_loss(context, groups).backward()
        optimizer.step()
    reached = exact_log_probs(context.decoder, 1, hypotheses).exp()
    torch.testing.assert_close(reached, expected, atol=1e-3, rtol=0)


def test_cpo_on_one_pair_is_its_formula():
    method = load_method("cpo")(beta=0.3, likelihood=1)
    context = table_context(method)
    encode, end = context.tokenizer.encode, context.tokenizer.eos_id
    pair = [[*encode("black cat"), end], [*encode("cat"), end]]
    fill(method.store, context, 1, pair[::-1])
    better, worse = exact_log_probs(context.decoder, 1, pair).tolist()
    loss = method.group_loss(context, method.recall(context, context.batch([1])))
    assert loss.item() == pytest.approx(math.log1p(math.exp(0.3 * (worse - better))) - better / 3)


def test_the_expectation_of_ips_over_all_logs_of_two_rows_has_the_exact_gradient():
    method = load_method("ips")(clip=0)
    context = table_context(method, max_length=2)
    hypotheses = all_hypotheses(context.tokenizer, 2)
    rewards = exact_rewards(context.dataset, 1, hypotheses).tolist()
    logger = torch.randn(len(hypotheses)).log_softmax(0).tolist()
    expectation = 0
    for rows in product(range(len(hypotheses)), repeat=2):
        method.store = EpisodeStore()
        for i in rows:
            method.store.add_episode(1, hypotheses[i], rewards[i], logger[i])
        loss = method.group_loss(context, method.recall(context, context.batch([1])))
        expectation = expectation - math.exp(sum(logger[i] for i in rows)) * loss
    exact = expected_reward(context.decoder, context.dataset, 1, method.temperature)
    gradients = (table_gradient(each, context.decoder) for each in (expectation, exact))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"clip": 0}, (8 - 1) / 2),
        ({"clip": 5}, (5 - 1) / 2),
        ({"clip": 5, "self_normalise": True}, (5 - 1) / (5 + 1)),
    ],
)
def test_ips_clips_and_normalises_its_ratios(settings, expected):
    """Ratios of 8 and 1 meet advantages of 1 and −1."""
    method = load_method("ips")(temperature=1, **settings)
    context = table_context(method)
    pair = all_hypotheses(context.tokenizer, 4)[1:3]
    good, bad = exact_log_probs(context.decoder, 0, pair).tolist()
    method.store.add_episode(0, pair[0], 1.0, good - math.log(8))
    method.store.add_episode(0, pair[1], 0.0, bad)
    loss = method.group_loss(context, method.recall(context, context.batch([0])))
    assert -loss.item() == pytest.approx(expected, rel=1e-5)


def test_q_learning_resumes_with_the_replay_of_release_0_1(tmp_path, cli):
    """The fixture is never to be rewritten. It was interrupted after step 3 of 6."""
    fixture = Path(__file__).parents[1] / "fixtures" / "q-learning-format-1"
    run = RunFolder(shutil.copytree(fixture, tmp_path / "run"))
    state = Checkpoint.load(run.last).training["context"]["method"]["replay"]
    replay = Replay(
        json.loads((fixture / "run.json").read_text())["method_settings"]["replay_size"]
    )
    replay.load_state_dict(state)
    context = table_context(load_method("q-learning")())
    drawn = [replay.draw(context) for _ in range(30)]
    assert {str((b.indices.tolist(), y.tolist(), r.tolist())) for b, y, r in drawn} == {
        str((indices.tolist(), Sequences(tokens, lengths).tolist(), rewards.tolist()))
        for indices, tokens, lengths, rewards in state["kept"]
    }
    assert cli("train", "q-learning", "--out", run.path, "--resume").status == 0
    assert run.metrics()[-1]["steps"] == 6
