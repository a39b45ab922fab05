from dataclasses import replace

import numpy as np
import pytest

from mtgym import MtgymError
from mtgym.training import Method, RunSettings, load_method, train
from oracles import exact_rewards, table_context
from run_outcomes import TINY, interrupt_at, outcome, weights


def test_what_is_paid_was_earned_by_other_episodes():
    context, paid, earned = table_context(Method(), shuffle_rewards=True), [], []
    for _ in range(20):
        batch = context.next_batch(3)
        rollout = context.rollout(batch, samples=50)
        paid += rollout.totals.flatten().tolist()
        for row, tokens in enumerate(rollout.sequences.tolist()):
            earned += exact_rewards(context.dataset, batch.indices[row // 50], [tokens]).tolist()
    assert np.abs(np.subtract.outer(np.unique(paid), earned)).min(axis=1).max() < 1e-6
    assert abs(np.corrcoef(paid, earned)[0, 1]) < 0.06
    assert np.mean(paid) == pytest.approx(np.mean(earned), abs=0.02)


@pytest.mark.parametrize("name", ["rloo", "mrt", "mert", "sb3-a2c"])
def test_every_way_of_asking_for_a_reward_is_shuffled_and_dev_is_not(name, tmp_path):
    settings = replace(TINY, steps=2, evaluations=1)
    plain = train(name, tmp_path / "plain", settings)
    control = train(name, tmp_path / "control", replace(settings, shuffle_rewards=True))
    assert plain.metrics()[0]["dev_reward"] == control.metrics()[0]["dev_reward"]
    assert outcome(plain)[:2] != outcome(control)[:2]


def test_it_resumes(tmp_path):
    method, settings = load_method("rloo")(batch_size=3), replace(TINY, shuffle_rewards=True)
    with pytest.raises(KeyboardInterrupt):
        train(method, tmp_path / "broken", settings, on_step=interrupt_at(3))
    resumed = train(method, tmp_path / "broken", settings, resume=True)
    assert weights(resumed).equal(weights(train(method, tmp_path / "whole", settings)))


def test_shaping_would_give_the_true_reward_away():
    with pytest.raises(MtgymError, match="shaping"):
        RunSettings(shuffle_rewards=True, shaping="potential")
