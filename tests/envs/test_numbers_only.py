"""With text_info=False, other libraries can convert and record every environment's info."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

import mtgym  # noqa: F401

ID = "mtgym/Grammar-v0"


def keys(info):
    return {key: keys(value) if isinstance(value, dict) else None for key, value in info.items()}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", [ID, "mtgym/Translation-v0"])
def test_numpy_to_torch_converts_every_step_and_the_keys_stay(name, mode):
    pytest.importorskip("array_api_compat")
    bare, told = (
        gym.make_vec(name, 3, task="grammar", autoreset_mode=mode, text_info=text_info)
        for text_info in (False, True)
    )
    envs = gym.wrappers.vector.NumpyToTorch(bare)
    first, _ = envs.reset(seed=0)[1], told.reset(seed=0)
    told.action_space.seed(0)
    paid = 0
    for _ in range(25):
        actions = told.action_space.sample()
        _, rewards, ended, _, info = envs.step(torch.from_numpy(actions))
        assert rewards.tolist() == told.step(actions)[1].tolist()
        assert keys(info) == keys(first)
        assert torch.equal(info.get("final_info", info)["score"][ended], rewards[ended])
        paid += rewards.sum()
    assert paid > 0


@pytest.mark.filterwarnings("ignore::UserWarning")  # of missing metadata
@pytest.mark.parametrize("name", [ID, "mtgym/Translation-v0"])
def test_minari_records_infos(name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gym.make(name, task="grammar", text_info=False), record_infos=True)
    env.action_space.seed(0)
    for index in range(5):
        env.reset(seed=index, options={"index": index})
        while not env.step(env.action_space.sample())[2]:
            pass
    episodes = list(env.create_dataset("grammar/random-v0"))
    assert [set(each.infos["index"]) for each in episodes] == [{i} for i in range(5)]
    scores = [each.infos["score"][-1] for each in episodes]
    assert np.allclose(scores, [each.rewards.sum() for each in episodes])
    assert sum(scores) > 0
