import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgym.data import Dataset
from mtgym.models import Checkpoint
from mtgym.training import RunSettings
from mtgym.training.run_state import RunState
from mtgym_agents.clipped import clipped_loss
from mtgym_agents.grpo import GroupRelative, standardise
from mtgym_agents.ppo import ProximalPolicy, td_errors
from mtgym_agents.reinforce import Reinforce
from mtgym_agents.rloo import LeaveOneOut
from mtgym_agents.values import discounted_sums
from oracles import expected_reward, table_context, table_gradient, take_log


def test_a_ratio_past_the_clip_in_its_advantages_direction_gets_no_gradient():
    ratio = torch.tensor([[1.3, 1.3, 0.7, 0.7, 1.1]], requires_grad=True)
    advantages = torch.tensor([[2.0, -2.0, 2.0, -2.0, 3.0]])
    loss = clipped_loss(ratio, advantages, clip=0.2)
    loss.backward()
    assert loss.item() == pytest.approx(-(1.2 * 2 - 1.3 * 2 + 0.7 * 2 - 0.8 * 2 + 1.1 * 3))
    assert ratio.grad.tolist() == [[0, 2, -2, 0, -3]]


@pytest.mark.parametrize("agent", [ProximalPolicy, GroupRelative])
def test_the_ratio_is_1_until_the_first_optimiser_step(agent):
    logs = []
    for epochs in (1, 2):
        method = agent(epochs=epochs, temperature=0.7, batch_size=4, lr=0.01)
        checkpoint = Checkpoint.load("pretrained")
        dataset = Dataset(split="dev", tokenizer=checkpoint.decoder.tokenizer)
        context = RunState(method, checkpoint, dataset, RunSettings()).context
        method.update(context, [context.next_batch(4)])
        logs.append(take_log(context))
    assert abs(logs[0]["approx_kl"]) < 1e-7 and logs[0]["clip_fraction"] == 0
    assert logs[1]["approx_kl"] > 1e-4


@given(
    st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), min_size=1, max_size=6),
    st.sampled_from([0.0, 0.6, 1.0]),
    st.sampled_from([0.3, 1.0]),
)
def test_gae_equals_the_backward_recursion(steps, decay, gamma):
    expected, advantage, next_value = [], 0.0, 0.0
    for reward, value in reversed(steps):
        advantage = reward + gamma * next_value - value + gamma * decay * advantage
        expected, next_value = [advantage, *expected], value
    rewards, values = torch.tensor([[*steps, (0, 0), (0, 0)]]).unbind(dim=-1)
    found = discounted_sums(td_errors(rewards, values, gamma), gamma * decay)
    assert found[0].tolist() == pytest.approx([*expected, 0, 0], abs=1e-5)


@pytest.mark.parametrize("gamma", [1.0, 0.5])
def test_ppo_at_lambda_1_starts_as_reinforce_with_the_learned_baseline(gamma):
    shared = {"temperature": 0.8, "kl": 0.0, "samples": 8, "gamma": gamma}
    gradients = []
    for agent in (
        ProximalPolicy(gae_lambda=1, centre=False, **shared),
        Reinforce(baseline="learned", **shared),
    ):
        context = table_context(agent, shaping="potential")
        torch.nn.init.normal_(agent.value.layers[-1].weight)
        gradients.append(
            table_gradient(agent.loss(context, context.batch([0, 1])), context.decoder)
        )
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


def test_centred_ppo_starts_as_rloo_and_stays_unbiased_with_any_value_head():
    shared = {"temperature": 1.0, "kl": 0.0}
    gradients = []
    for agent in (ProximalPolicy(gae_lambda=1, **shared), LeaveOneOut(**shared)):
        context = table_context(agent)
        torch.manual_seed(0)  # making a value head has drawn numbers
        loss = agent.loss(context, context.batch([0, 1]))
        gradients.append(table_gradient(loss, context.decoder))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)

    agent = ProximalPolicy(gae_lambda=1, samples=2, **shared)
    context = table_context(agent, max_length=2)
    torch.nn.init.normal_(agent.value.layers[-1].weight)
    decoder = context.decoder
    exact = table_gradient(expected_reward(decoder, context.dataset, 1), decoder)
    estimate = -table_gradient(agent.loss(context, context.batch([1] * 10_000)), decoder)
    assert (estimate - exact).norm() < 0.1 * exact.norm()


def test_grpo_standardises_within_a_source_and_equal_rewards_give_0():
    totals = torch.tensor([[0.0, 0.2, 0.4], [0.1, 0.1, 0.1], [0.7, 0.7, 0.7 + 1e-7]])
    advantages = standardise(totals)
    assert advantages[0].tolist() == pytest.approx([-1, 0, 1], abs=1e-6)
    assert advantages[1:].tolist() == [[0, 0, 0]] * 2


def test_potential_shaping_leaves_grpo_unchanged():
    gradients = []
    for shaping in (None, "potential"):
        agent = GroupRelative()
        context = table_context(agent, shaping=shaping)
        gradients.append(
            table_gradient(agent.loss(context, context.batch([0, 2])), context.decoder)
        )
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)
