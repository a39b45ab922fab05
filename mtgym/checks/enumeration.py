"""Listing every episode, which is how the checks get exact answers on `tiny`."""

from itertools import product

import numpy as np

from mtgym.data import Tokenizer


def all_episodes(tokenizer: Tokenizer, cap: int) -> list[list[int]]:
    """Each stops with the end token or at the cap, and takes no masked action."""
    end = tokenizer.eos_id
    words = [a for a in np.flatnonzero(tokenizer.action_mask()).tolist() if a != end]
    return [[*start, end][:cap] for n in range(cap + 1) for start in product(words, repeat=n)]
