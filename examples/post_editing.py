"""A problem of your own: keep or drop each word of a draft translation.

mtgym train rloo --env examples/post_editing.py:PostEditing --episodes 12000 --out run
"""

from pathlib import Path

import gymnasium as gym
import numpy as np

from mtgym.data import load_task
from mtgym.rewards import make_reward

DRAFTS = Path(__file__).parent / "drafts"
KEEP, DROP = 0, 1


class PostEditing(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, np.inf, (10,), np.float32)

    def __init__(self, task=DRAFTS, pair="es-en", split="train", reward="bleu", edit_cost=0.01):
        self.corpus = load_task(task, pair).split(split)
        self.reward, self.edit_cost = make_reward(reward), edit_cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = (options or {}).get("index", self.np_random.integers(len(self.corpus)))
        self.source = self.corpus.sources[self.index]
        self.draft = self.corpus.columns["draft"][self.index].split()
        self.kept, self.position, self.counts = [], 0, np.zeros((2, 3))
        return self.observe(), {}

    def observe(self):
        word = self.draft[min(self.position, len(self.draft) - 1)]
        is_repeated, is_untranslated = self.kept[-1:] == [word], word in self.source.split()
        self.kind = [is_repeated, is_untranslated, not (is_repeated or is_untranslated)]
        # An agent that bootstraps must also see what it has done so far.
        share_done = self.position / len(self.draft)
        return np.array([*self.kind, share_done, *self.counts.flat], np.float32)

    def step(self, action):
        self.counts[action] += self.kind
        if action == KEEP:
            self.kept.append(self.draft[self.position])
        self.position += 1
        if self.position < len(self.draft):
            return self.observe(), 0.0, False, False, {}
        hypothesis, edits = " ".join(self.kept), len(self.draft) - len(self.kept)
        references = self.corpus.references[self.index]
        (score,) = self.reward.score([self.source], [hypothesis], [references])
        info = {"hypothesis": hypothesis, "statistics": {"edits": edits}}
        return self.observe(), score - self.edit_cost * edits, True, False, info
