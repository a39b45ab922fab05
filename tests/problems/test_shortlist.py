import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.search import LogLinear
from mtgym_agents.sb3 import TranslationVecEnv


def test_the_agent_sees_the_features_that_mert_tunes():
    env = gym.make("mtgym/Shortlist-v0", split="dev", k=3).unwrapped
    decoder, generator = Checkpoint.load("pretrained").decoder, np.random.default_rng(0)
    scorer = LogLinear.estimate(decoder, Dataset(split="warmup", tokenizer=decoder.tokenizer))
    for index in range(4):
        observation, _ = env.reset(options={"index": index})
        source, prefix, ended = Sequences.from_lists([env.dataset.source_ids[index]]), [], False
        while not ended:
            with torch.no_grad():
                logits = decoder.score(source, Sequences.from_lists([[*prefix, 0]])).logits[-1]
            candidates = logits.topk(3).indices.tolist()
            extended = Sequences.from_lists([[*prefix, each] for each in candidates])
            totals = scorer.totals(source, extended, torch.zeros(3, dtype=torch.int64)).numpy()
            seen = observation[:12].reshape(2, 6)
            expected = ((totals[1:] - totals[0]) / [1, 1, 3, 3, 3, 1]).clip(-10, 10)
            np.testing.assert_allclose(seen, expected, atol=1e-3)
            action = generator.choice(3, p=[0.6, 0.2, 0.2])
            prefix.append(candidates[action])
            observation, _, ended, _, info = env.step(action)
        assert info["hypothesis"] == decoder.tokenizer.decode(prefix)


def test_stable_baselines_steps_the_vector_form():
    envs = gym.make_vec("mtgym/Shortlist-v0", 4, split="dev", autoreset_mode="SameStep")
    model = PPO("MlpPolicy", TranslationVecEnv(envs), n_steps=32, n_epochs=1, seed=0).learn(128)
    buffer = model.rollout_buffer
    assert buffer.episode_starts.sum() + model._last_episode_starts.sum() == 4 + envs.meter.episodes
    assert buffer.rewards.any()
    with pytest.raises(MtgymError, match="SameStep"):
        TranslationVecEnv(gym.make_vec("mtgym/Shortlist-v0", 4, split="dev"))
