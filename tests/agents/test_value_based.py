"""The value-based agents against values found by dynamic programming on `tiny`."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.models import PrefixTree, Sequences
from mtgym.search import greedy, sample
from mtgym.training.budget import Spent
from mtgym_agents.actor_critic import ActorCritic, all_actions_loss, spread_penalty
from mtgym_agents.dqn import DeepQ, EpsilonGreedy, n_step_targets
from mtgym_agents.q_learning import QLearning, double_q_regret, log_advantages
from mtgym_agents.reference_reader import alignment_features
from mtgym_agents.td_actor_critic import TdActorCritic
from mtgym_agents.temporal_difference import Estimates, td_targets
from oracles import (
    all_hypotheses,
    exact_log_probs,
    exact_rewards,
    expected_reward,
    random_table,
    sentence_bleu,
    table_context,
    table_gradient,
    table_row,
)

CAP = 2
SOURCE = 1  # "gato negro", whose reference fits the cap


def exact_q(context, value_of, bonus=lambda prefix, action: 0.0, gamma=1.0):
    """{(prefix, action): Q}, where `value_of(prefix, actions, qs)` gives V from a state's Qs."""
    hypotheses = all_hypotheses(context.tokenizer, CAP)
    rewards = exact_rewards(context.dataset, SOURCE, hypotheses).tolist()
    final = dict(zip(map(tuple, hypotheses), rewards, strict=True))
    actions, q = context.tokenizer.action_mask().nonzero()[0].tolist(), {}

    def value(prefix):
        if prefix in final:
            return final[prefix]
        for action in actions:
            q[prefix, action] = bonus(prefix, action) + value((*prefix, action))
        qs = torch.tensor([q[prefix, action] for action in actions])
        return gamma * float(value_of(prefix, actions, qs))

    value(())
    return q


def policy_q(context, temperature, **options):
    def mean_under_policy(prefix, actions, qs):
        logits = context.decoder.table.detach()[table_row(context.decoder, SOURCE, prefix), actions]
        return (logits / temperature).softmax(dim=0) @ qs

    return exact_q(context, mean_under_policy, **options)


def every_episode(context):
    hypotheses = all_hypotheses(context.tokenizer, CAP)
    return hypotheses, context.batch([SOURCE]), Sequences.from_lists(hypotheses)


def largest_error(found, q, hypotheses):
    return max(
        abs(found[row, t].item() - q[tuple(y[:t]), action])
        for row, y in enumerate(hypotheses)
        for t, action in enumerate(y)
    )


def fit(agent, steps, shaping=None):
    context = table_context(agent, max_length=CAP, scale=0.3, steps=steps, shaping=shaping)
    for step in range(steps):
        context._budget.set(Spent(steps=step))
        agent.update(context, [context.batch([SOURCE])])
    return context


def critics_q(agent, context):
    hypotheses, batch, episodes = every_episode(context)
    references = context.references(batch) if agent.critic_reads_reference else None
    critique = agent.critic(
        batch.sources, agent.warm_start.score(batch.sources, episodes), references
    )
    policy = context.predict(batch, episodes).at_temperature(agent.temperature)
    return critique.under(policy).action_values, hypotheses


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "episode"},
        {"target": "td", "target_rate": 0.5},
        {"target": "td", "trace_decay": 0.8, "critic_reads_reference": True},
    ],
    ids=str,
)
def test_the_critic_reaches_the_exact_q_while_the_actor_waits(settings):
    agent = ActorCritic(critic_warmup=1.0, samples=128, scale=2.0, lr=0.03, **settings)
    context = fit(agent, 300)
    assert torch.equal(context.decoder.table, agent.warm_start.table)
    found, hypotheses = critics_q(agent, context)
    assert largest_error(found, policy_q(context, agent.temperature), hypotheses) < 0.01


def increments(context):
    """What `potential` adds to a step, by sacreBLEU."""
    tokenizer, references = context.tokenizer, context.dataset.corpus.references[SOURCE]

    def bonus(prefix, action):
        before, after = (
            sentence_bleu(tokenizer.decode(list(y)), references)
            for y in (prefix, (*prefix, action))
        )
        return -before if action == tokenizer.eos_id or len(prefix) == CAP - 1 else after - before

    return bonus


@pytest.mark.parametrize(("gamma", "shaping"), [(1.0, None), (0.5, "potential")])
def test_the_td_critic_reaches_the_exact_discounted_q(gamma, shaping):
    settings = {"samples": 128, "scale": 2.0, "lr": 0.03, "critic_lr_factor": 0.7, "spread": 0.0}
    agent = TdActorCritic(
        critic_warmup=1.0, target_rate=0.5, gamma=gamma, head_lr_factor=0.7, **settings
    )
    context = fit(agent, 200, shaping)
    paid = {"bonus": increments(context)} if shaping else {}
    found, hypotheses = critics_q(agent, context)
    exact = policy_q(context, agent.temperature, gamma=gamma, **paid)
    assert largest_error(found, exact, hypotheses) < 0.01


def test_no_reward_reaches_the_td_actor_but_through_its_critic():
    agent = TdActorCritic(kl=0.0, samples=64)
    context = table_context(agent, max_length=CAP)
    loss = agent.loss(context, context.batch([SOURCE]))
    assert not table_gradient(loss, context.decoder).any()  # the critic starts at 0
    assert table_gradient(loss, agent.critic.body).any()


@pytest.mark.parametrize(
    ("settings", "shaping"),
    [
        ({"gamma": 1.0, "anchor": False, "n_step": 2}, None),
        ({"gamma": 0.5, "anchor": True}, "potential"),
    ],
    ids=str,
)
def test_dqn_reaches_the_optimal_q_and_policy(settings, shaping):
    shared = {"samples": 128, "scale": 1.0, "lr": 0.03, "target_rate": 0.5, "replays": 3}
    agent = DeepQ(epsilon=0.8, head_lr_factor=1.0, **shared, **settings)
    context = fit(agent, 100, shaping)
    start = agent.warm_start.table + agent.warm_start.masked_bias

    def bonus(prefix, action):
        logits = start[table_row(context.decoder, SOURCE, prefix)]
        cost = agent.anchor * agent.scale * (logits.max() - logits[action]).item()
        return (increments(context)(prefix, action) if shaping else 0) - cost

    exact = exact_q(context, lambda _, __, qs: qs.max(), bonus, agent.gamma)
    hypotheses, batch, episodes = every_episode(context)
    found = agent.action_values(context.predict(batch, episodes))
    assert largest_error(found, exact, hypotheses) < 0.01
    (written,) = greedy(context.decoder, batch.sources, batch.caps).tolist()
    for t, action in enumerate(written):
        here = {a: q for (prefix, a), q in exact.items() if list(prefix) == written[:t]}
        assert action == max(here, key=here.get)


@given(
    st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1), st.booleans()), min_size=1, max_size=6),
    st.integers(1, 7),
)
def test_an_n_step_target_adds_rewards_until_the_nth_step_or_an_exploring_one(steps, n):
    rewards, best, was_greedy = zip(*steps, (0.0, 0.0, False), strict=True)
    expected = []
    for t in range(len(steps)):
        end = next(u for u in range(t + 1, t + n + 1) if u == t + n or not was_greedy[u])
        paid = sum(0.5**ahead * reward for ahead, reward in enumerate(rewards[t:end]))
        expected.append(paid + 0.5 ** (end - t) * best[end])
    columns = (torch.tensor([each]) for each in (rewards, best, was_greedy))
    found = n_step_targets(*columns, gamma=0.5, steps=n)
    assert found[0].tolist() == pytest.approx([*expected, 0], abs=1e-5)


def test_epsilon_greedy_explores_uniformly_from_a_uniform_start():
    context = table_context(DeepQ(), max_length=CAP)
    batch, uniform = context.batch([SOURCE]), random_table(context.dataset, scale=0.0)
    policy = EpsilonGreedy(context.decoder, uniform, epsilon=0.3, temperature=0.8)
    first = sample(policy, batch.sources, batch.caps, samples=20_000).sequences.tokens[:, 0]
    allowed = torch.from_numpy(context.tokenizer.action_mask())
    expected = 0.3 * allowed / allowed.sum()
    expected[greedy(context.decoder, batch.sources, batch.caps).tokens[0, 0]] += 0.7
    found = first.bincount(minlength=len(allowed)) / len(first)
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (DeepQ, {"gamma": 1.5}, "gamma must be in"),
        (DeepQ, {"epsilon": float("nan")}, "epsilon must be in"),
        (DeepQ, {"n_step": 0}, "n_step must be positive"),
        (TdActorCritic, {"gamma": -1}, "gamma must be in"),
    ],
)
def test_a_bad_setting_is_named(agent, settings, message):
    with pytest.raises(MtgymError, match=message):
        agent(**settings)


def test_the_spread_penalty_is_the_squared_deviation_over_allowed_actions():
    context = table_context(ActorCritic(), max_length=CAP)
    policy = context.predict(
        context.batch([SOURCE]), Sequences.from_lists([[context.tokenizer.eos_id]])
    )
    values = torch.arange(float(context.tokenizer.vocab_size))[None] ** 2
    allowed = values[0].numpy()[context.tokenizer.action_mask()]
    assert spread_penalty(policy, values).item() == pytest.approx(allowed.var() * len(allowed))


def test_with_the_exact_q_the_actors_expected_gradient_is_exact():
    context = table_context(ActorCritic(), max_length=CAP)
    decoder, q = context.decoder, policy_q(context, 0.7)
    hypotheses, batch, _ = every_episode(context)
    chances = exact_log_probs(decoder, SOURCE, hypotheses, 0.7).exp().detach()
    expected_loss = 0
    for y, chance in zip(hypotheses, chances, strict=True):
        policy = context.predict(batch, Sequences.from_lists([y])).at_temperature(0.7)
        actions = range(context.tokenizer.vocab_size)
        states = [tuple(y[:t]) for t in policy.tree.depth.tolist()]
        values = torch.tensor([[q.get((state, a), 0.0) for a in actions] for state in states])
        expected_loss += chance * all_actions_loss(policy, values)
    exact = table_gradient(expected_reward(decoder, context.dataset, SOURCE, 0.7), decoder)
    torch.testing.assert_close(-table_gradient(expected_loss, decoder), exact, atol=1e-6, rtol=0)


def test_the_correction_removes_a_wrong_critics_bias():
    errors = {}
    for correction in (True, False):
        agent = ActorCritic(correction=correction, kl=0.0, scale=0.2)
        context = table_context(agent, max_length=CAP)
        torch.nn.init.normal_(agent.critic.body.table)
        decoder = context.decoder
        exact = table_gradient(expected_reward(decoder, context.dataset, SOURCE, 0.7), decoder)
        estimate = -table_gradient(agent.loss(context, context.batch([SOURCE] * 10_000)), decoder)
        errors[correction] = (estimate - exact).norm() / exact.norm()
    assert errors[True] < 0.1 and errors[False] > 0.5


def learned_q(agent, context):
    hypotheses, batch, episodes = every_episode(context)
    predictions = context.predict(batch, episodes)
    advantages = agent.scale * log_advantages(predictions, soft=agent.soft)
    return agent.value(predictions) + advantages, hypotheses


@pytest.mark.parametrize("target", ["td", "episode"])
def test_q_learning_reaches_the_optimal_q_and_policy(target):
    settings = {"samples": 128, "scale": 1.0, "temperature": 2.0, "lr": 0.03, "target_rate": 0.5}
    agent = QLearning(soft=False, kl=0.0, target=target, **settings)
    context = fit(agent, 200)
    found, hypotheses = learned_q(agent, context)
    assert largest_error(found, exact_q(context, lambda _, __, qs: qs.max()), hypotheses) < 0.01
    batch = context.batch([SOURCE])
    (best,) = greedy(context.decoder, batch.sources, batch.caps).tolist()
    assert context.tokenizer.decode(best) == "black cat"


@pytest.mark.parametrize("target", ["td", "episode"])
def test_soft_q_learning_reaches_the_soft_optimum_of_the_reward_with_its_kl_term(target):
    agent = QLearning(
        target=target, samples=128, scale=0.5, temperature=2.0, lr=0.03, target_rate=0.5
    )
    context = fit(agent, 200)
    start = (agent.warm_start.table + agent.warm_start.masked_bias).log_softmax(dim=-1)
    q = exact_q(
        context,
        lambda _, __, qs: 0.5 * (qs / 0.5).logsumexp(dim=0),
        lambda prefix, action: (
            0.5 * start[table_row(context.decoder, SOURCE, prefix), action].item()
        ),
    )
    found, hypotheses = learned_q(agent, context)
    assert largest_error(found, q, hypotheses) < 0.01


def test_double_q_lets_the_online_network_choose_and_the_slow_one_judge():
    context = table_context(QLearning(), max_length=CAP)
    batch, episode = context.batch([SOURCE]), Sequences.from_lists([[context.tokenizer.eos_id]])
    first, second = context.tokenizer.action_mask().nonzero()[0][:2]
    row, seen = context.decoder.table.data[table_row(context.decoder, SOURCE, [])], []
    for logits in ([5.0, 1.0], [2.0, 9.0]):
        row.zero_()
        row[[first, second]] = torch.tensor(logits)
        seen.append(context.predict(batch, episode))
    assert double_q_regret(*seen, soft=False).item() == 9 - 2


@given(
    st.lists(st.tuples(*[st.floats(-1, 1)] * 3), min_size=1, max_size=6),
    st.sampled_from([0.0, 0.6, 1.0]),
)
def test_td_targets_are_q_plus_the_decayed_sum_of_td_errors(steps, decay):
    next_values = [value for _, value, _ in steps[1:]] + [0]
    errors = [r + after - (v + a) for (r, v, a), after in zip(steps, next_values, strict=True)]
    expected = [
        v + a + sum(decay**ahead * error for ahead, error in enumerate(errors[t:]))
        for t, (_, v, a) in enumerate(steps)
    ]
    rewards, *estimates = torch.tensor([[*steps, (0, 0, 0)]]).unbind(dim=-1)
    found = td_targets(rewards, Estimates(*estimates), trace_decay=decay)
    assert found[0].tolist() == pytest.approx([*expected, 0], abs=1e-5)


def test_the_reader_sees_where_a_prefix_continues_the_reference():
    tree = PrefixTree(Sequences.from_lists([[5, 6, 9]]), torch.tensor([0]), 1)
    features = alignment_features(tree, Sequences.from_lists([[6, 5, 6, 7]]))
    after_5_6 = features[tree.depth == 2][0]
    assert after_5_6[:, 0].tolist() == [0, 1, 0, 1]  # these tokens follow 6
    assert after_5_6[:, 1].tolist() == [0, 0, 0, 1]  # and this one follows 5 6
    assert after_5_6[:, 3].tolist() == [0, 0, 1, 1]  # the second 6 and the 7 are still owed


def test_only_a_critic_that_reads_the_reference_makes_the_agent_read_it():
    assert not ActorCritic().reads_references and not QLearning().reads_references
    assert ActorCritic(critic_reads_reference=True).reads_references


@pytest.mark.parametrize("agent", [ActorCritic, QLearning])
def test_the_episode_target_refuses_a_lone_sample(agent):
    with pytest.raises(MtgymError, match="at least 2 samples"):
        agent(samples=1)
