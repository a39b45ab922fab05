"""The agents' own loss, averaged over every draw the sampler could make, against enumeration."""

from itertools import product

import pytest
import torch

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.search import Samples, greedy, sample
from mtgym.training import load_method
from mtgym_agents.reinforce import Reinforce
from mtgym_agents.self_training import SelfTraining
from oracles import (
    all_hypotheses,
    exact_log_probs,
    exact_rewards,
    expected_reward,
    table_context,
    table_gradient,
    table_row,
    take_log,
)

INDEX = 1  # "gato negro", whose reference fits a cap of 2
BASELINES = ["none", "average", "leave-one-out", "greedy", "learned"]


def draw_instead(monkeypatch, module, rows):
    sequences = Sequences.from_lists(rows)
    zeros = torch.zeros(sequences.tokens.shape)

    def draw(*inputs, temperature=1.0, **options):
        if temperature == 0:  # a greedy baseline draws nothing
            return sample(*inputs, temperature=0, **options)
        return Samples(sequences, zeros, zeros)

    monkeypatch.setattr(f"{module}.sample", draw)


def ascent(agent, context, monkeypatch, rows, module="mtgym.training.context"):
    draw_instead(monkeypatch, module, rows)
    return -table_gradient(agent.loss(context, context.batch([INDEX])), context.decoder)


def textbook_estimate(agent, context, rows, scores, temperature):
    """The mean over samples of Σₜ (R − bₜ) ∇ log p(yₜ | hₜ), with ∇ log p in closed form."""
    decoder, batch = context.decoder, context.batch([INDEX])
    policy = ((decoder.table + decoder.masked_bias) / temperature).softmax(-1).detach().double()
    estimate = torch.zeros_like(policy)
    for k, y in enumerate(rows):
        for t, action in enumerate(y):
            row = table_row(decoder, INDEX, y[:t])
            if agent.baseline == "learned":
                baseline = agent.value.layers(torch.eye(len(policy))[row]).item()
            elif agent.baseline == "greedy":
                baseline = scores[tuple(greedy(decoder, batch.sources, batch.caps).tolist()[0])]
            elif agent.baseline == "leave-one-out":
                baseline = scores[tuple(rows[1 - k])]
            else:
                baseline = {"none": 0.0, "average": 0.3}[agent.baseline]
            direction = (torch.eye(policy.shape[1])[action] - policy[row]) / temperature
            estimate[row] += (scores[tuple(y)] - baseline) * direction / len(rows)
    return estimate


@pytest.mark.parametrize(("temperature", "shaping"), [(1.0, None), (0.7, "potential")])
@pytest.mark.parametrize("baseline", BASELINES)
def test_mean_and_variance_over_all_draws(baseline, temperature, shaping, monkeypatch):
    samples = 2 if baseline == "leave-one-out" else 1
    agent = Reinforce(baseline=baseline, samples=samples, temperature=temperature, kl=0)
    context = table_context(agent, max_length=2, shaping=shaping)
    if baseline == "learned":
        torch.nn.init.normal_(agent.value.layers[-1].weight)
    everything = all_hypotheses(context.tokenizer, 2)
    p = exact_log_probs(context.decoder, INDEX, everything, temperature).exp().detach()
    rewards = exact_rewards(context.dataset, INDEX, everything).tolist()
    scores = dict(zip(map(tuple, everything), rewards, strict=True))
    value = expected_reward(context.decoder, context.dataset, INDEX, temperature)
    exact = table_gradient(value, context.decoder)

    mean, variance, textbook_variance = 0, 0, 0
    for draw in product(range(len(everything)), repeat=samples):
        agent.average = 0.3
        rows, chance = [everything[i] for i in draw], p[list(draw)].prod()
        estimate = ascent(agent, context, monkeypatch, rows)
        textbook = textbook_estimate(agent, context, rows, scores, temperature)
        mean += chance * estimate
        variance += chance * (estimate - exact).square().sum()
        textbook_variance += chance * (textbook - exact).square().sum()

    assert exact.norm() > 0.01
    torch.testing.assert_close(mean, exact, atol=1e-6, rtol=0)
    if shaping is None or baseline not in ("none", "learned"):  # those two use shaped returns
        assert variance.item() == pytest.approx(textbook_variance.item(), rel=1e-4)


@pytest.mark.parametrize("baseline", BASELINES)
def test_real_samples_over_all_sources_approach_the_exact_gradient(baseline):
    agent = Reinforce(baseline=baseline, samples=10_000, temperature=1, kl=0)
    context = table_context(agent)
    decoder = context.decoder
    value = sum(expected_reward(decoder, context.dataset, index) for index in range(3)) / 3
    exact = table_gradient(value, decoder)
    estimate = -table_gradient(agent.loss(context, context.batch([0, 1, 2])), decoder)
    assert (estimate - exact).norm() < 0.15 * exact.norm()


def test_the_average_holds_earlier_batches_only(monkeypatch):
    agent = Reinforce(samples=1, average_decay=0.75)
    context = table_context(agent, max_length=2)
    perfect, empty = context.tokenizer.encode("black cat"), [context.tokenizer.eos_id]
    advantages = []
    for row in (perfect, empty, empty):
        ascent(agent, context, monkeypatch, [row])
        advantages.append(take_log(context)["advantage"])
    assert advantages == [1 - 0, 0 - 1, 0 - 0.75]


def test_scst_gives_no_gradient_for_the_greedy_output_and_counts_it(monkeypatch):
    agent = load_method("scst")(samples=1, kl=0)
    context = table_context(agent)
    batch = context.batch([INDEX])
    rows = greedy(context.decoder, batch.sources, batch.caps).tolist()
    assert exact_rewards(context.dataset, INDEX, rows) > 0
    assert not ascent(agent, context, monkeypatch, rows).any()
    assert context.spent.episodes == context.spent.reward_calls == 2


def test_sampled_self_training_has_a_mean_gradient_of_zero(monkeypatch):
    agent = SelfTraining(samples=1, temperature=0.7)
    context = table_context(agent, max_length=2)
    everything = all_hypotheses(context.tokenizer, 2)
    log_p = exact_log_probs(context.decoder, INDEX, everything, 0.7)
    gradients = [
        ascent(agent, context, monkeypatch, [y], "mtgym_agents.self_training") for y in everything
    ]
    torch.testing.assert_close(
        gradients[3], table_gradient(log_p[3], context.decoder).double(), atol=1e-6, rtol=0
    )
    assert sum(p * g for p, g in zip(log_p.exp(), gradients, strict=True)).abs().max() < 1e-6
    assert context.spent.reward_calls == 0


def test_the_common_options_add_their_textbook_terms(monkeypatch):
    agent = Reinforce(
        baseline="none", samples=1, entropy=0.3, kl=0.7, likelihood_mix=0.2, temperature=1
    )
    context = table_context(agent)
    decoder, end = context.decoder, context.tokenizer.eos_id
    start = decoder.table.detach().clone()
    decoder.table.data = start.roll(1, dims=1)
    y, reference = ([*context.tokenizer.encode(text), end] for text in ("cat", "black cat"))
    rows = [table_row(decoder, INDEX, y[:t]) for t in range(2)]
    now, before = (
        torch.distributions.Categorical(logits=t[rows, 2:]) for t in (decoder.table, start)
    )
    log_y, log_reference = exact_log_probs(decoder, INDEX, [y, reference])
    objective = (
        exact_rewards(context.dataset, INDEX, [y])[0] * log_y
        + 0.3 * now.entropy().sum()
        - 0.7 * torch.distributions.kl_divergence(now, before).sum()
        + 0.2 * log_reference
    )
    torch.testing.assert_close(
        ascent(agent, context, monkeypatch, [y]),
        table_gradient(objective, decoder),
        atol=1e-6,
        rtol=0,
    )
    assert agent.reads_references


def test_a_discount_shrinks_the_reward_by_its_distance():
    agent = Reinforce(baseline="none", gamma=0.5)
    context = table_context(agent)
    rows = [[*context.tokenizer.encode("black cat"), context.tokenizer.eos_id]]
    rollout = context.play(context.batch([INDEX]), Sequences.from_lists(rows))
    assert agent.advantages(context, rollout)[0].tolist() == pytest.approx([0.25, 0.5, 1])
    with pytest.raises(MtgymError, match="compares undiscounted totals"):
        Reinforce(gamma=0.5)
