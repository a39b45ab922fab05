"""The suite's scripts: Stable-Baselines3's own classes and networks, and a fixed policy."""

from types import SimpleNamespace
from typing import Any

from stable_baselines3 import DQN, PPO

from mtgym import problems
from mtgym.bench import Trial
from mtgym_agents.sb3 import TranslationVecEnv

ENVS = 32
FOREVER = 10**12


def ppo(trial: Trial, lr: float, ent_coef: float, gamma: float = 1.0) -> Any:
    model = PPO(
        "MlpPolicy",
        TranslationVecEnv(trial.make_vec(ENVS, autoreset_mode="SameStep")),
        learning_rate=lambda _: lr * (1 - trial.progress),
        n_steps=32,
        batch_size=256,
        n_epochs=4,
        gamma=gamma,
        ent_coef=ent_coef,
    )
    return model.learn(FOREVER, callback=lambda *_: trial.keep_training(model))


def dqn(trial: Trial, lr: float, exploration: float, gamma: float = 1.0) -> Any:
    """ε falls from 1 to 0.05 over the share `exploration` of the budget."""
    model = DQN(
        "MlpPolicy",
        TranslationVecEnv(trial.make_vec(ENVS, autoreset_mode="SameStep")),
        learning_rate=lambda _: lr * (1 - trial.progress),
        buffer_size=50_000,
        batch_size=128,
        train_freq=1,
        target_update_interval=1_000,
        gamma=gamma,
    )
    model.exploration_schedule = lambda _: max(1 - trial.progress / exploration, 0.05)
    return model.learn(FOREVER, callback=lambda *_: trial.keep_training(model))


def wait_k(trial: Trial, k: int) -> Any:
    policy = problems.wait_k(k)
    return SimpleNamespace(predict=lambda observations, **_: (policy(observations), None))


wait_k.learns = False  # type: ignore[attr-defined]
