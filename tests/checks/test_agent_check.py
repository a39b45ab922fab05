import json
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from mtgym.checks import check_method
from mtgym.checks import gradient as gradient_check
from mtgym.training import PolicyGradient, RunSettings, load_method
from mtgym_agents.grpo import GroupRelative
from oracles import expected_reward, table_gradient

EXAMPLE = Path(__file__).parents[2] / "examples/my_agent.py"
ENOUGH_STEPS = 60


@pytest.fixture(autouse=True)
def one_rival(request, monkeypatch):
    """Only `none` decides a verdict. The other baselines are for show, and one test shows them."""
    if request.function is not test_the_example_passes:
        monkeypatch.setattr(gradient_check, "_BASELINES", ("none",))


def check_a_copy(cli, tmp_path, old="", new=""):
    source = EXAMPLE.read_text()
    assert old in source
    (tmp_path / "copy.py").write_text(source.replace(old, new))
    result = cli("check", f"{tmp_path}/copy.py:MedianBaseline", "--json")
    return result.status, {finding["name"]: finding for finding in json.loads(result.out)}


def test_the_example_passes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mtgym.checks.agent._LEARNING_STEPS", ENOUGH_STEPS)
    status, findings = check_a_copy(cli, tmp_path)
    assert status == 0
    assert list(findings) == ["seed", "save and load", "learning", "bias", "variance"]
    variance = findings["variance"]["figures"]
    assert variance["this agent"] < variance["none"] > variance["leave-one-out"]


def test_a_flipped_sign_is_caught(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mtgym.checks.agent._LEARNING_STEPS", ENOUGH_STEPS)
    status, findings = check_a_copy(cli, tmp_path, "totals - baseline", "baseline - totals")
    assert status == 1
    assert not findings["learning"]["passed"]
    assert "wrong way" in findings["bias"]["message"]
    along = findings["bias"]["figures"]["along"]
    assert along["low"] < -2 < along["high"]


@pytest.mark.parametrize(
    ("old", "new", "bias"),
    [
        ("range(1, self.samples)", "range(self.samples)", None),
        # The mean of K samples holds 1 / K of each, so the gradient shrinks by that much.
        ("others.quantile(self.quantile, dim=0)", "totals.mean(dim=1, keepdim=True)", -1 / 4),
    ],
)
def test_a_baseline_that_depends_on_the_action_is_caught(cli, tmp_path, old, new, bias):
    status, findings = check_a_copy(cli, tmp_path, old, new)
    assert status == 1
    assert [name for name, finding in findings.items() if not finding["passed"]] == ["bias"]
    along = findings["bias"]["figures"]["along"]
    assert bias is None or along["low"] < bias < along["high"] < 0


def test_its_exact_gradient_is_the_oracles():
    context = gradient_check._context(load_method("rloo")(), RunSettings())
    value = sum(expected_reward(context.decoder, context.dataset, i, 0.7) for i in range(3)) / 3
    torch.testing.assert_close(
        gradient_check._exact_gradient(load_method("rloo")(), 0.7, RunSettings()),
        table_gradient(value, context.decoder).flatten(),
        atol=1e-7,
        rtol=0,
    )


@dataclass(kw_only=True)
class Unseeded(PolicyGradient):
    def advantages(self, context, rollout):
        return rollout.totals - random.random()


@dataclass(kw_only=True)
class Forgetful(PolicyGradient):
    def advantages(self, context, rollout):
        earlier, self._mean = getattr(self, "_mean", 0), rollout.totals.mean()
        return rollout.totals - earlier


@pytest.mark.parametrize(("agent", "passes"), [(Unseeded, [0, 0]), (Forgetful, [1, 0])])
def test_hidden_randomness_and_hidden_state_are_caught(agent, passes):
    findings = check_method(agent())
    assert [next(findings).passed, next(findings).passed] == passes
    findings.close()


@pytest.mark.parametrize("name", ["scst", "ppo", "grpo", "mixer", "actor-critic", "q-learning"])
def test_the_built_in_agents_pass(name):
    assert [each.message for each in check_method(load_method(name)()) if not each.passed] == []


@pytest.mark.parametrize("name", ["dqn", "td-actor-critic"])
def test_the_agents_that_bootstrap_pass(name):
    assert [each.message for each in check_method(load_method(name)()) if not each.passed] == []


@dataclass(kw_only=True)
class OwnMean(GroupRelative):
    def advantages(self, context, rollout):
        return rollout.totals - rollout.totals.mean(dim=1, keepdim=True)


def test_a_subclass_does_not_inherit_an_excuse_for_bias():
    bias, _ = gradient_check.check_gradient(OwnMean(batch_size=256), RunSettings())
    assert not bias.passed


@dataclass(kw_only=True)
class AddsItsBaseline(PolicyGradient):
    def advantages(self, context, rollout):
        return rollout.totals + 3


def test_an_unbiased_estimator_that_is_far_noisier_than_no_baseline_fails():
    bias, variance = gradient_check.check_gradient(AddsItsBaseline(batch_size=256), RunSettings())
    assert bias.passed and not variance.passed


def test_a_method_without_gradient_steps_is_refused(cli):
    result = cli("check", "mert")
    assert result.status != 0 and "gradient steps" in result.err


@dataclass(kw_only=True)
class LastRewardOnly(PolicyGradient):
    def advantages(self, context, rollout):
        return rollout.rewards.gather(1, rollout.sequences.lengths[:, None] - 1)


@pytest.mark.parametrize(("shaping", "passes"), [(None, True), ("potential", False)])
def test_an_agent_that_ignores_shaped_steps_is_caught_under_shaping(shaping, passes):
    bias, _ = gradient_check.check_gradient(
        LastRewardOnly(batch_size=256), RunSettings(shaping=shaping)
    )
    assert bias.passed == passes


def test_a_mistake_in_the_shaping_is_not_blamed_on_the_method(cli, tmp_path):
    (tmp_path / "shape.py").write_text("def hurry(step): return -1\n")
    result = cli("check", "rloo", "--shaping", f"{tmp_path}/shape.py:hurry")
    assert result.status == 1
    assert result.err.startswith("mtgym: error: hurry takes one argument")
    assert "bonus(FILE.py:FUNCTION)" in result.err


def test_what_was_not_measured_is_not_marked_ok(cli, tmp_path):
    (tmp_path / "idle.py").write_text(
        "from dataclasses import dataclass\nfrom mtgym.training import Method\n"
        "@dataclass(kw_only=True)\nclass Idle(Method):\n"
        "    def update(self, context, batches): context.stopped = True\n"
    )
    lines = cli("check", f"{tmp_path}/idle.py:Idle").out.splitlines()
    marks = [line.partition(":")[0] for line in lines]
    assert marks == ["skip seed", "skip save and load", "FAIL learning", "skip bias"]


def test_noise_that_could_hide_any_bias_proves_nothing():
    exact, noise = torch.ones(2), 100 * torch.tensor([[1.0, 2], [1, 2], [-1, -2], [-1, -2]])
    assert not gradient_check._bias(load_method("rloo")(), exact + noise, exact).measured
