"""Stable-Baselines3 makes an environment from its id with `render_mode="rgb_array"`."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from mtgym_agents.sb3 import TranslationVecEnv

ID = "mtgym/Translation-v0"


@pytest.mark.filterwarnings("error:.*render")
def test_sb3_trains_on_the_id_and_on_its_own_vector_environment():
    for env in (ID, make_vec_env(ID, 2, env_kwargs={"task": "tiny"})):
        model = PPO("MultiInputPolicy", env, n_steps=4, batch_size=4, n_epochs=1).learn(4)
        assert model.num_timesteps >= 4
        assert model.env.render().shape[-1] == 3


def test_a_frame_gains_ink_with_each_word_and_keeps_its_size():
    envs = gym.make_vec(ID, 2, task="tiny", render_mode="rgb_array")
    envs.reset(options={"index": np.array([0, 0])})
    envs.step([envs.unwrapped.tokenizer.encode("black")[0], envs.unwrapped.tokenizer.pad_id])
    written, blank = envs.render()
    assert written.shape == blank.shape == (240, 640, 3) and written.dtype == np.uint8
    assert (written <= blank).all() and (written < blank).any()


def test_the_adapter_shows_what_a_wrapped_vector_environment_shows():
    env = TranslationVecEnv(gym.make_vec("mtgym/Grammar-v0", 4, autoreset_mode="SameStep"))
    assert env.observation_space == gym.make("mtgym/Grammar-v0").observation_space
    env.reset()
    end = env.get_attr("tokenizer", 0)[0].eos_id
    observations, _, ended, infos = env.step(np.full(4, end))
    assert ended.all()
    for seen in (*observations, *(info["terminal_observation"] for info in infos)):
        assert seen in env.observation_space
    assert PPO("MlpPolicy", env, n_steps=16).learn(64).num_timesteps == 64
