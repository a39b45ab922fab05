"""A plain Gymnasium loop with no torch: hill-climb a word-for-word dictionary from BLEU rewards."""

import gymnasium as gym
import numpy as np

import mtgym.envs

env = gym.make("mtgym/Translation-v0", task="tiny")
end = env.unwrapped.tokenizer.eos_id
allowed = np.flatnonzero(env.unwrapped.action_masks())
rng = np.random.default_rng(0)


class Dictionary:
    """Writes one word for each source word, in order."""

    def __init__(self, entries):
        self.entries = entries

    def __call__(self, observation):
        position = observation["prefix_length"][0]
        if position >= observation["source_length"][0]:
            return end
        return self.entries[observation["source"][position]]


def mean_reward(policy):
    rewards = []
    for index in range(len(env.unwrapped.dataset)):
        observation, _ = env.reset(options={"index": index})
        terminated = False
        while not terminated:
            observation, reward, terminated, _, _ = env.step(policy(observation))
        rewards.append(reward)
    return np.mean(rewards)


best = Dictionary(rng.choice(allowed, env.unwrapped.tokenizer.source_vocab_size))
print(f"reward before: {mean_reward(best):.2f}")
for _ in range(300):
    changed = rng.random(len(best.entries)) < 0.4
    trial = Dictionary(np.where(changed, rng.choice(allowed, len(changed)), best.entries))
    best = max(trial, best, key=mean_reward)
print(f"reward after: {mean_reward(best):.2f}")

result = mtgym.envs.evaluate_policy(
    best, gym.make("mtgym/Translation-v0", task="tiny", split="test")
)
print(f"corpus BLEU {result.scores.bleu:.1f}: {result.hypotheses}")
