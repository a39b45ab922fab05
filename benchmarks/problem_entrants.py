"""The scripts of simultaneous.toml and shortlist.toml: Stable-Baselines3, and fixed policies."""

from stable_baselines3 import PPO

from mtgym import problems
from mtgym_agents.sb3 import TranslationVecEnv


def default_ppo(trial):
    """PPO as it comes, on one environment."""
    model = PPO("MlpPolicy", trial.make_env())
    return model.learn(10**12, callback=lambda *_: not trial.exhausted)


def batched_ppo(trial, lr=2e-3):
    """The same class on the vector form, with large batches, a falling rate and no discount."""
    model = PPO(
        "MlpPolicy",
        TranslationVecEnv(trial.make_vec(128, autoreset_mode="SameStep")),
        learning_rate=lambda _: lr * (1 - trial.progress),
        n_steps=32,
        batch_size=512,
        n_epochs=4,
        gamma=1.0,
    )
    return model.learn(10**12, callback=lambda *_: not trial.exhausted)


class _InBatches:
    """A policy with `predict` is scored on many sentences at once."""

    def __init__(self, policy):
        self._policy = policy

    def predict(self, observations, deterministic):
        return self._policy(observations), None


def wait_k(trial, k):
    return _InBatches(problems.read_all if k == "all" else problems.wait_k(k))


def confidence(trial, threshold):
    return _InBatches(problems.confidence(threshold))


def low_regret(trial, threshold):
    return _InBatches(problems.low_regret(threshold))


def at_random(trial):
    return _InBatches(problems.at_random(seed=trial.seed))


wait_k.learns = confidence.learns = low_regret.learns = at_random.learns = False
