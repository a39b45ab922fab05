"""Minimum risk training against enumeration and the closed form of its gradient."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.search import Samples
from mtgym.training.budget import Spent
from mtgym_baselines.candidates import first_occurrences
from mtgym_baselines.mrt import MinimumRisk, expected_risk
from oracles import (
    all_hypotheses,
    exact_log_probs,
    exact_rewards,
    expected_reward,
    table_context,
    table_gradient,
    take_log,
)

EVERYTHING = 200  # wider than the 156 hypotheses of at most 3 tokens


def at_temperature(temperature, **settings):
    return MinimumRisk(temperature=temperature, final_temperature=temperature, **settings)


def draw_instead(monkeypatch, rows):
    sequences = Sequences.from_lists(rows)
    zeros = torch.zeros(sequences.tokens.shape)
    monkeypatch.setattr(
        "mtgym.training.context.sample", lambda *_, **__: Samples(sequences, zeros, zeros)
    )


def written(context, *texts):
    return [[*context.tokenizer.encode(text), context.tokenizer.eos_id] for text in texts]


def listed_risk(context, index, hypotheses, temperature):
    weights = exact_log_probs(context.decoder, index, hypotheses).exp() ** (1 / temperature)
    return weights @ (1 - exact_rewards(context.dataset, index, hypotheses)) / weights.sum()


@given(
    st.lists(st.tuples(st.floats(-20, 0), st.floats(0, 1), st.booleans()), min_size=1, max_size=6),
    st.floats(0.01, 5),
    st.sampled_from([0, -2000]),
)
def test_the_gradient_is_alpha_times_q_times_cost_above_the_risk(rows, alpha, shift):
    scores, costs, keep = (torch.tensor([column]) for column in zip(*rows, strict=True))
    keep[0, 0] = True
    weights = (alpha * scores.double()).exp() * keep
    q = weights / weights.sum()
    shifted = (scores.double() + shift).requires_grad_()
    risk = expected_risk(shifted, costs.double(), keep, alpha=alpha)
    risk.backward()
    torch.testing.assert_close(risk, (q * costs).sum())
    torch.testing.assert_close(shifted.grad, alpha * q * (costs - (q * costs).sum()))


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=3), min_size=8, max_size=8))
def test_only_a_sources_first_copy_is_kept(rows):
    lists = rows[:4], rows[4:]
    expected = [[row not in each[:k] for k, row in enumerate(each)] for each in lists]
    assert first_occurrences(Sequences.from_lists(rows), 2).tolist() == expected


def test_over_the_full_space_at_temperature_one_the_gradient_is_exact():
    method = at_temperature(1.0, subset="beam", candidates=EVERYTHING)
    context = table_context(method, max_length=3)
    decoder = context.decoder
    exact = 1 - sum(expected_reward(decoder, context.dataset, index) for index in range(3)) / 3
    loss = method.loss(context, context.batch([0, 1, 2]))
    assert loss.item() == pytest.approx(exact.item())
    assert table_gradient(exact, decoder).norm() > 0.01
    torch.testing.assert_close(
        table_gradient(loss, decoder), table_gradient(exact, decoder), atol=1e-6, rtol=0
    )
    assert take_log(context)["distinct"] == len(all_hypotheses(context.tokenizer, 3))


@pytest.mark.parametrize("index", [0, 2])  # whose best hypotheses earn part of the reward
def test_near_temperature_zero_the_risk_is_the_best_scored_hypothesiss_error(index):
    method = at_temperature(1e-4, subset="beam", candidates=EVERYTHING)
    context = table_context(method, max_length=3)
    context.decoder.table.data[:, context.tokenizer.eos_id] -= 5  # so the best is not the empty one
    everything = all_hypotheses(context.tokenizer, 3)
    best = everything[exact_log_probs(context.decoder, index, everything).argmax()]
    error = 1 - exact_rewards(context.dataset, index, [best]).item()
    assert 0 < error < 1
    assert method.loss(context, context.batch([index])).item() == pytest.approx(error, abs=1e-6)


@pytest.mark.parametrize("add_reference", [False, True])
def test_duplicates_count_once_and_the_reference_joins_only_on_request(add_reference, monkeypatch):
    method = at_temperature(3.0, candidates=3, add_reference=add_reference)
    context = table_context(method)
    cat, black, black_cat, sleeps, right = written(
        context, "cat", "black", "black cat", "cat sleeps", "a cat sleeps"
    )
    draw_instead(monkeypatch, [cat, black, cat, right, sleeps, cat])
    first = [cat, black, black_cat] if add_reference else [cat, black]
    exact = (
        listed_risk(context, 1, first, 3.0) + listed_risk(context, 2, [right, sleeps, cat], 3.0)
    ) / 2
    loss = method.loss(context, context.batch([1, 2]))
    torch.testing.assert_close(
        table_gradient(loss, context.decoder),
        table_gradient(exact, context.decoder),
        atol=1e-6,
        rtol=0,
    )
    assert context.spent.episodes == context.spent.reward_calls == 2 * (3 + add_reference)
    assert method.reads_references == add_reference


def test_the_risk_is_logged_apart_from_the_likelihood_mix(monkeypatch):
    method = at_temperature(2.0, candidates=2, likelihood_mix=0.3)
    context = table_context(method)
    *rows, reference = written(context, "cat", "a cat", "black cat")
    draw_instead(monkeypatch, rows)
    risk = listed_risk(context, 1, rows, 2.0).item()
    mixed = risk - 0.3 * exact_log_probs(context.decoder, 1, [reference]).item()
    assert method.loss(context, context.batch([1])).item() == pytest.approx(mixed)
    assert take_log(context)["risk"] == pytest.approx(risk)
    assert method.reads_references
    assert not MinimumRisk().reads_references


def test_the_temperature_falls_by_equal_factors_over_the_budget(monkeypatch):
    method = MinimumRisk(candidates=2, temperature=8.0, final_temperature=0.5)
    context = table_context(method, steps=4)
    rows = written(context, "cat", "black cat")
    draw_instead(monkeypatch, rows)
    for steps, temperature in enumerate([8, 4, 2, 1, 0.5]):
        context._budget.set(Spent(steps=steps))
        risk = listed_risk(context, 1, rows, temperature).item()
        assert method.loss(context, context.batch([1])).item() == pytest.approx(risk)


@pytest.mark.parametrize(
    "settings", [{"candidates": 1}, {"final_temperature": 0}, {"subset": "all"}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(MtgymError):
        MinimumRisk(**settings)
