"""`compared(R, flip=)`."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import rankdata

from mtgym import MtgymError
from mtgym.rewards import make_reward
from mtgym.training import RunFolder


def pay(text, sources, values, seed=0):
    reward = make_reward(text, value=lambda _, hypothesis, __: float(hypothesis))
    reward.reset(seed)
    return reward.feedback(sources, list(map(str, values)), [()] * len(values))


@pytest.mark.parametrize("seed", range(5))
def test_it_pays_the_rank_within_a_source_and_shows_nothing_else(seed):
    rng = np.random.default_rng(seed)
    sources, values = rng.permutation(list("aabbbccccccc")), rng.integers(4, size=12)
    feedback = pay("compared(2*value + value)", sources.tolist(), values)
    for source in "abc":
        own = sources == source
        assert feedback.scores[own] == pytest.approx((rankdata(values[own]) - 1) / (own.sum() - 1))
    assert not feedback.parts


def test_a_share_of_the_verdicts_is_flipped_for_both_sides():
    sources, values = [str(n // 2) for n in range(4000)], [1, 0] * 2000
    better, worse = pay("compared(value, flip=0.2)", sources, values).scores.reshape(-1, 2).T
    assert worse.mean() == pytest.approx(0.2, abs=0.03) and set(better + worse) == {1}
    assert set(pay("compared(value, flip=0.2)", sources, [1] * 4000).scores) == {0.5}


def test_a_run_pays_an_episode_for_each_sample(cli, tmp_path):
    flags = "--task", "tiny", "--reward", "compared(chrf)", "--batch-size", 3, "--samples", 4
    assert cli("train", "rloo", *flags, "--steps", 2, "--out", tmp_path).status == 0
    last = RunFolder(tmp_path).metrics()[-1]
    assert (last["episodes"], last["reward_calls"]) == (24, 24)
    assert last["reward"] == pytest.approx(0.5) and last["advantage_std"] > 0


def test_episodes_that_are_paid_alone_are_refused(cli, tmp_path):
    flags = "--reward", "compared(bleu)", "--samples", 1, "--steps", 1, "--out", tmp_path
    assert "--samples 2" in cli("train", "reinforce", "--baseline", "none", *flags).err
    env = gym.make("mtgym/Translation-v0", task="tiny", reward="compared(bleu)")
    env.reset(seed=0)
    with pytest.raises(MtgymError, match="each alone"):
        env.step(env.unwrapped.tokenizer.eos_id)
