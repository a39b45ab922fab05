"""Stable-Baselines3's PPO, unchanged, as a benchmark's entrant: script = "stock_sb3.py:main".

Its policy is the warm start. It returns a checkpoint, so every decoding applies to it.
"""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from mtgym_agents.sb3 import DecoderPolicy, to_checkpoint

ENVS, STEPS = 64, 16


def main(trial, lr=2e-4):
    model = PPO(
        DecoderPolicy,
        DummyVecEnv([trial.make_env] * ENVS),
        learning_rate=lambda _: lr * (1 - trial.progress),
        n_steps=STEPS,
        batch_size=ENVS * STEPS,
        n_epochs=2,
        gamma=1.0,
        ent_coef=0.1,
        policy_kwargs={"init": trial.warm_start(), "temperature": 0.8, "relative_entropy": True},
    )
    model.learn(10**12, callback=lambda *_: trial.keep_training(model))
    return to_checkpoint(model)
