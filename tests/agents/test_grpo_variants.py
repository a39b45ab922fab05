"""The variants of `grpo`, against TRL's loss and the exact gradient."""

from unittest.mock import MagicMock

import pytest
import torch
from torch.nn.functional import pad

from mtgym.checks import gradient as gradient_check
from mtgym.training import RunFolder, RunSettings
from mtgym_agents.clipped import Experience
from mtgym_agents.grpo import GroupRelative
from oracles import table_context, table_gradient, take_log

IN_TRL = {
    "dr-grpo": ("dr_grpo", "token", 0.2, 0.2),
    "dapo": ("dapo", "token", 0.2, 0.28),
    "gspo": ("grpo", "sequence", 3e-4, 4e-4),
    "cispo": ("cispo", "token", 0.2, 5.0),
}


def trl_loss(variant, log_probs, old, mask, advantages):
    """`GRPOTrainer`'s own loss, on a trainer with every other feature off."""
    trainer = MagicMock(use_vllm=False, beta=0.0, top_entropy_quantile=1.0, max_completion_length=3)
    trainer.loss_type, trainer.importance_sampling_level, *epsilons = IN_TRL[variant]
    trainer.epsilon_low, trainer.epsilon_high = epsilons
    trainer.off_policy_mask_threshold = trainer.args.delta = None
    trainer.model.training = trainer.aux_loss_enabled = trainer._entropy_bonus_enabled = False
    trainer.accelerator.num_processes, trainer.accelerator.gather = 1, lambda each: each
    trainer.accelerator.reduce = lambda each, **_: each
    trainer._get_per_token_logps_and_entropies.return_value = log_probs, old * 0, None
    inputs = dict.fromkeys(("prompt_ids", "prompt_mask", "completion_ids", "completion_mask"), mask)
    inputs |= {"old_per_token_logps": old, "advantages": advantages}
    inputs["num_items_in_batch"] = mask.sum()
    return pytest.importorskip("trl").GRPOTrainer._compute_loss(trainer, None, inputs)


@pytest.mark.parametrize("moved", [1e-3, 1.0])
@pytest.mark.parametrize("variant", IN_TRL)
def test_the_loss_and_its_gradient_are_trls(variant, moved):
    method = GroupRelative(variant=variant, kl=0, samples=3)
    context = table_context(method, reward="stars(bleu, levels=4)", max_length=3)
    decoder, rollouts = context.decoder, method.rollouts(context, [context.batch([0, 1, 2] * 8)])
    decoder.table.data += moved * torch.randn_like(decoder.table)
    own = sum(method.reuse(context, Experience(each)) for each in rollouts) / len(rollouts)
    assert moved < 1 or take_log(context)["clip_fraction"] > 0

    def joined(of):
        return torch.cat([pad(of(each), (0, 3 - each.mask.shape[1])) for each in rollouts])

    totals = torch.cat([each.totals for each in rollouts])
    deviations, mask = totals.std(dim=1, keepdim=True), joined(lambda each: each.mask.float())
    advantages = totals - totals.mean(dim=1, keepdim=True)
    if variant != "dr-grpo":
        advantages = torch.where(deviations > 1e-6, advantages / deviations, 0)
    if variant == "dapo":
        ends = joined(lambda each: each.sequences.tokens) == context.tokenizer.eos_id
        assert len(rollouts) > 1 and not ends.any(dim=1).all()
        mask *= ends.any(dim=1, keepdim=True) & (deviations > 1e-6).repeat_interleave(3, dim=0)
    log_probs = joined(lambda each: method.policy(context, each).log_probs)
    old = joined(lambda each: each.log_probs)
    theirs = trl_loss(variant, log_probs, old, mask, advantages.flatten())
    torch.testing.assert_close(own, theirs)
    gradients = [table_gradient(each, decoder) for each in (own, theirs)]
    assert gradients[0].abs().max() > 1e-4
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-4)


def test_dapo_fills_its_batch_with_groups_that_differ_and_pays_for_all():
    method = GroupRelative(variant="dapo", samples=3)
    context = table_context(method)
    rollouts = method.rollouts(context, [context.batch([0, 1, 2] * 20)])
    totals = torch.cat([each.totals for each in rollouts])
    assert (totals.amax(dim=1) > totals.amin(dim=1)).sum() == 60 < len(totals)
    assert context.spent.episodes == totals.numel()


def test_dapo_trains_on_episodes_that_fill_the_tasks_own_cap():
    method = GroupRelative(variant="dapo")
    context = table_context(method, scale=0.0)
    rollout = method.collect(context, context.batch([0, 1, 2] * 20))
    full = ~(rollout.sequences.tokens == context.tokenizer.eos_id).any(dim=1)
    assert method._counted(context, rollout)[full].any()


@pytest.mark.parametrize("variant", IN_TRL)
def test_mtgym_check_states_the_bias(variant, monkeypatch):
    monkeypatch.setattr(gradient_check, "_EPISODES", 0)  # the fewest updates
    monkeypatch.setattr(gradient_check, "_BASELINES", ("none",))
    method = GroupRelative(variant=variant, batch_size=128, epochs=1)
    bias, variance = gradient_check.check_gradient(method, RunSettings())
    assert bias.passed and variance.passed and method.known_bias in bias.message
    if variant == "dr-grpo":  # 4 samples, and a cap of 4
        along, across = bias.figures["along"], bias.figures["across"]
        assert along["low"] < 3 / 4 / 4 - 1 < along["high"] and across["low"] < 0 < across["high"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["gspo"], [2, 3e-4, 4e-4, 0.01]),
        (["gspo", "--clip", 0.2, "--epochs", 1], [1, 0.2, 4e-4, 0.01]),
        (["dr-grpo"], [2, 0.2, None, 0.002]),
    ],
)
def test_a_variant_has_its_own_defaults_and_a_flag_wins(cli, tmp_path, flags, expected):
    command = ["train", "grpo", "--task", "tiny", "--out", tmp_path]
    assert cli(*command, "--steps", 1, "--variant", *flags).status == 0
    assert cli(*command, "--steps", 2, "--resume").status == 0
    recorded = RunFolder(tmp_path).description()["method_settings"]
    assert [recorded[name] for name in ("epochs", "clip", "clip_high", "kl")] == expected
