"""PPO with a network and a loop of its own, as a benchmark's entrant: script = "own_ppo.py:main".

It starts from random weights, so it learns `grammar` and stays far below a warm start on real text.
"""

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

ENVS, STEPS, EPOCHS, MINIBATCH = 64, 16, 3, 256
CLIP, LAMBDA, WIDTH = 0.2, 0.9, 128


def features(observation):
    """(B, 4) ids: the source words at t - 1, t and t + 1, and the last word written."""
    t = observation["prefix_length"]
    source = np.pad(observation["source"], ((0, 0), (1, 1)))
    around = np.minimum(t + np.arange(3), source.shape[1] - 1)
    last = np.take_along_axis(observation["prefix"], np.maximum(t - 1, 0), 1)
    return torch.from_numpy(np.hstack([np.take_along_axis(source, around, 1), last]))


class Policy(nn.Module):
    def __init__(self, tokenizer):
        super().__init__()
        words = max(tokenizer.source_vocab_size, tokenizer.vocab_size)
        self.register_buffer("offsets", words * torch.arange(4))
        self.embed = nn.EmbeddingBag(4 * words, WIDTH, mode="mean")
        self.body = nn.Sequential(nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh())
        self.actor, self.critic = nn.Linear(WIDTH, tokenizer.vocab_size), nn.Linear(WIDTH, 1)

    def forward(self, ids):
        hidden = self.body(self.embed(ids + self.offsets))
        distribution = Categorical(logits=self.actor(hidden), validate_args=False)
        return distribution, self.critic(hidden)[:, 0]

    def act(self, observation):
        """The benchmark scores the policy through this, one observation at a time."""
        batch = {key: value[None] for key, value in observation.items()}
        return self(features(batch))[0].logits.argmax().item()


def main(trial, lr=2e-3, entropy=0.01):
    envs = trial.make_vec(ENVS, autoreset_mode="SameStep")
    policy = Policy(envs.unwrapped.tokenizer)
    optimizer = torch.optim.Adam(policy.parameters(), lr)
    ids = features(envs.reset()[0])
    while trial.keep_training(policy):
        steps = []
        with torch.no_grad():
            while len(steps) < STEPS and not trial.exhausted:
                distribution, values = policy(ids)
                actions = distribution.sample()
                observation, rewards, ended, _, _ = envs.step(actions.numpy())
                paid, goes_on = torch.from_numpy(rewards).float(), torch.from_numpy(~ended)
                steps.append((ids, actions, distribution.log_prob(actions), values, paid, goes_on))
                ids = features(observation)

            advantage, next_values, advantages = 0, policy(ids)[1], []
            for *_, values, paid, goes_on in reversed(steps):  # GAE, without a discount
                advantage = paid + goes_on * (next_values + LAMBDA * advantage) - values
                advantages.insert(0, advantage)
                next_values = values

        seen, taken, old_log_probs, old_values, _, _ = map(torch.cat, zip(*steps, strict=True))
        advantages = torch.cat(advantages)
        returns = advantages + old_values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(seen)).split(MINIBATCH):
                distribution, values = policy(seen[rows])
                ratio = (distribution.log_prob(taken[rows]) - old_log_probs[rows]).exp()
                clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                gain = torch.min(ratio * advantages[rows], clipped * advantages[rows])
                error = (values - returns[rows]).square()
                optimizer.zero_grad()
                (0.5 * error - gain - entropy * distribution.entropy()).mean().backward()
                optimizer.step()
    return policy
