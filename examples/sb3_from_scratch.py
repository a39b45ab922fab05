"""Stock PPO and DQN learn the task `tiny` from random weights, with embeddings for the ids."""

import gymnasium as gym
from stable_baselines3 import DQN, PPO

from mtgym.envs import evaluate_policy
from mtgym_agents.sb3 import TokenExtractor, TranslationVecEnv

policy_kwargs = {"features_extractor_class": TokenExtractor}
shared = {"policy_kwargs": policy_kwargs, "gamma": 1.0, "learning_rate": 2e-3, "seed": 0}

env = TranslationVecEnv(64, task="tiny")
ppo = PPO("MultiInputPolicy", env, n_steps=8, batch_size=256, n_epochs=4, ent_coef=0.05, **shared)

# Paid only at the end, DQN stays far longer with "black cat sleeps" for "a black cat sleeps".
shaped = TranslationVecEnv(64, task="tiny", shaping="potential")
replay = {"buffer_size": 64_000, "batch_size": 128, "train_freq": 1, "target_update_interval": 1280}
exploration = {"exploration_fraction": 0.5, "exploration_final_eps": 0.4}
dqn = DQN("MultiInputPolicy", shaped, **replay, **exploration, **shared)

models = [ppo.learn(16_000), dqn.learn(40_000)]
for model in models:
    result = evaluate_policy(model, gym.make("mtgym/Translation-v0", task="tiny"))
    print(f"{type(model).__name__}: corpus BLEU {result.scores.bleu:.1f}, {result.hypotheses}")
