import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from mtgym import MtgymError
from mtgym.envs import IDLE, TranslationVectorEnv

ID = "mtgym/Translation-v0"


def plain(value):
    """Nested arrays as lists, so that == compares everything."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return plain(value.tolist())
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("options", [{"task": "tiny", "shaping": "potential"}, {"split": "dev"}])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_equals_gymnasiums_vector_of_single_environments(mode, options):
    native = gym.make_vec(ID, 5, autoreset_mode=mode, **options)
    singles = gym.make_vec(ID, 5, "sync", {"autoreset_mode": mode}, **options)
    assert isinstance(native, TranslationVectorEnv)
    assert native.observation_space == singles.observation_space
    assert native.metadata["autoreset_mode"] is mode
    assert plain(native.reset(seed=7)) == plain(singles.reset(seed=7))
    rng, endings = np.random.default_rng(0), 0
    for _ in range(120):
        actions = rng.integers(8, size=5)
        result = native.step(actions)
        assert plain(result) == plain(singles.step(actions))
        assert result[0] in native.observation_space
        ended = result[2]
        endings += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            ours, theirs = (envs.reset(options={"reset_mask": ended}) for envs in (native, singles))
            assert plain(ours) == plain(theirs)
    assert endings > 40


def test_finished_rows_idle_at_no_reward_call():
    calls = []

    def reward(source, hypothesis, references):
        calls.append((source, hypothesis))
        return 1.0

    envs = gym.make_vec(ID, 3, task="tiny", reward=reward, autoreset_mode="Disabled")
    _, info = envs.reset(options={"index": np.array([1, 1, IDLE])})
    assert info["_index"].tolist() == [True, True, False]
    (cat,), end = envs.tokenizer.encode("cat"), envs.tokenizer.eos_id
    steps = [envs.step(actions) for actions in ([end, cat, end], [-5, end, cat], [end] * 3)]
    assert [step[1].tolist() for step in steps] == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert [step[2].tolist() for step in steps] == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert calls == [("gato negro", ""), ("gato negro", "cat")]


def test_rows_branch_from_a_saved_state():
    envs = gym.make_vec(ID, 2, task="tiny", autoreset_mode=AutoresetMode.DISABLED)
    black, cat, a = envs.tokenizer.encode("black cat a")
    envs.reset(options={"index": [0, 1]})
    envs.step([a, black])
    envs.restore_state(envs.save_state().select([1, 1]))
    envs.step([cat, a])
    _, rewards, _, _, info = envs.step([envs.tokenizer.eos_id] * 2)
    assert info["hypothesis"].tolist() == ["black cat", "black a"]
    assert info["index"].tolist() == [1, 1]
    assert rewards[0] == 1
    assert envs.action_masks().shape == (2, envs.single_action_space.n)


def test_a_refused_step_changes_nothing():
    envs = gym.make_vec(ID, 2, task="tiny")
    envs.reset(seed=0)
    for actions in ([4], [4, 99]):
        with pytest.raises(MtgymError, match="action"):
            envs.step(actions)
    assert envs.step([4, 4])[0]["prefix_length"].tolist() == [[1], [1]]
