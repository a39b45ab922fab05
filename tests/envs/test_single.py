import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import sacrebleu
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_env_sb3

from mtgym import MtgymError

ID = "mtgym/Translation-v0"
ORACLES = {
    "bleu": lambda *texts: sacrebleu.sentence_bleu(*texts).score / 100,
    "chrf": lambda *texts: sacrebleu.sentence_chrf(*texts).score / 100,
    "ter": lambda *texts: max(0, 1 - sacrebleu.sentence_ter(*texts).score / 100),
}


def play(env, index, actions):
    """Take the actions and then the end token. Returns the rewards and the closing info."""
    env.reset(options={"index": index})
    rewards = []
    for action in [*actions, env.unwrapped.tokenizer.eos_id]:
        _, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        assert truncated is False
        if terminated:
            return rewards, info
    raise AssertionError("the end token did not end the episode")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"task": "tiny", "shaping": "potential"}])
def test_both_checkers_pass_without_a_warning(options):
    env = gym.make(ID, render_mode="ansi", **options).unwrapped
    check_env(env)
    check_env_sb3(env, skip_render_check=False)


@pytest.mark.parametrize("shaping", [None, "potential"])
@pytest.mark.parametrize("reward", ORACLES)
def test_an_episode_is_paid_sacrebleus_score(reward, shaping):
    env = gym.make(ID, split="dev", reward=reward, shaping=shaping)
    dataset, tokenizer = env.unwrapped.dataset, env.unwrapped.tokenizer

    @given(st.integers(0, len(dataset) - 1), st.data())
    def check(index, data):
        references = dataset.corpus.references[index]
        right = tokenizer.encode(references[-1])
        noise = st.lists(st.sampled_from(right) | st.integers(0, tokenizer.vocab_size - 1))
        cut = data.draw(st.integers(0, len(right)))
        actions = right[:cut] + data.draw(noise) + right[cut:]
        rewards, info = play(env, index, actions)

        assert info["hypothesis"] == tokenizer.decode(actions[: len(rewards)])
        assert (info["index"], info["references"]) == (index, references)
        expected = ORACLES[reward](info["hypothesis"], references)
        assert info["score"] == pytest.approx(expected, abs=1e-12)
        assert 0 <= info["score"] <= 1
        assert sum(rewards) == pytest.approx(expected, abs=1e-12)
        so_far = ORACLES[reward](tokenizer.decode(actions[:1]), references) if shaping else 0
        assert len(rewards) == 1 or rewards[0] == pytest.approx(so_far, abs=1e-12)
        assert shaping or not any(rewards[:-1])

    check()


@pytest.mark.parametrize(("max_length", "cap"), [(None, 2 * 2 + 10), (3, 3)])
def test_the_cap_ends_and_pays_and_masked_actions_count_towards_it(max_length, cap):
    env = gym.make(ID, max_length=max_length)
    tokenizer = env.unwrapped.tokenizer
    masked = np.flatnonzero(~env.unwrapped.action_masks()).tolist()
    assert masked == [tokenizer.pad_id, tokenizer.bos_id]
    rewards, info = play(env, 0, tokenizer.encode("Go.") + masked * 20)  # the source is "Ve."
    assert (len(rewards), rewards[-1], info["hypothesis"]) == (cap, 1.0, "Go.")


def test_observations_hold_nothing_of_the_reference(tmp_path):
    (tmp_path / "train.tsv").write_text("a b\tx\na b\ty z y z\n")
    (tmp_path / "dev.tsv").write_text("a b a b a\tx\n")
    train, dev = (gym.make(ID, task=tmp_path, split=name) for name in ("train", "dev"))
    assert train.observation_space == dev.observation_space
    first, second = (train.reset(options={"index": index})[0] for index in (0, 1))
    np.testing.assert_equal(first, second)


def test_a_function_is_a_reward():
    env = gym.make(ID, task="tiny", reward=lambda source, text, refs: len(source + text + refs[0]))
    rewards, _ = play(env, 1, env.unwrapped.tokenizer.encode("cat"))
    assert rewards == [0, len("gato negro" + "cat" + "black cat")]


def test_misuse_is_refused():
    env = gym.make(ID, task="tiny").unwrapped
    for index in (-1, 3, 0.5):
        with pytest.raises(MtgymError, match="index"):
            env.reset(options={"index": index})
    env.reset()
    for action in (-1, env.action_space.n, 2.0):
        with pytest.raises(MtgymError, match=r"[Aa]ction"):
            env.step(action)
    env.step(np.array(env.tokenizer.eos_id))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(4)


def test_a_restored_state_replays_and_renders_the_same():
    env = gym.make(ID, task="tiny", shaping="potential", render_mode="ansi").unwrapped
    a, cat, sleeps = env.tokenizer.encode("a cat sleeps")
    env.reset(options={"index": 2})
    observation = env.step(a)[0]
    state, outcomes = env.save_state(), []
    for _ in range(2):
        np.testing.assert_equal(env.restore_state(state), observation)
        assert env.render() == "source:     un gato duerme\nhypothesis: a\n"
        outcomes.append([env.step(action) for action in (cat, sleeps, env.tokenizer.eos_id)])
        assert env.render().endswith("reference:  a cat sleeps\n")
        env.reset(options={"index": 1})
    np.testing.assert_equal(*outcomes)


def test_the_environment_imports_no_torch():
    program = (
        "import sys, gymnasium as gym, mtgym\n"
        f"env = gym.make({ID!r}); env.reset(); env.step(2)\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
