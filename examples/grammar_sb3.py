"""Stable-Baselines3 as it comes, from random weights, given only the environment's id.

python examples/grammar_sb3.py [STEPS [SEED]]
"""

import sys

import gymnasium as gym
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from mtgym.envs import evaluate_policy

ID = "mtgym/Grammar-v0"


def main(steps=150_000, seed=0):
    torch.set_num_threads(1)
    terminal = make_vec_env(lambda: gym.make(ID), 16, seed=seed)
    ppo = PPO(
        "MlpPolicy",
        terminal,
        learning_rate=2e-3,
        n_steps=128,
        batch_size=512,
        n_epochs=4,
        gamma=1.0,
        ent_coef=0.01,
        seed=seed,
    )
    shaped = make_vec_env(lambda: gym.make(ID, shaping="potential"), 16, seed=seed)
    dqn = DQN("MlpPolicy", shaped, learning_rate=1e-3, batch_size=128, gamma=0.3, seed=seed)
    for name, agent in {"PPO, terminal reward": ppo, "DQN, shaped": dqn}.items():
        scores = evaluate_policy(agent.learn(steps), gym.make(ID, split="test")).scores
        print(f"{name}: {scores.bleu:.1f} test BLEU", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
