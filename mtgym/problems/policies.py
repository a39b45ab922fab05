"""Fixed policies to compare agents with. Each takes one observation or a batch of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtgym.errors import require, unknown_name
from mtgym.problems.frozen import BOUND
from mtgym.problems.simultaneous import FEATURES

Observations = NDArray[np.float32]
Policy = Callable[[Observations], Any]

LONGEST_WAIT = int(FEATURES["ahead"][0] + BOUND * FEATURES["ahead"][1])


def feature(observations: Observations, name: str) -> NDArray[np.float32]:
    """Return a feature of `mtgym/Simultaneous-v0` by its name, without its centring and scaling."""
    if name not in FEATURES:
        raise unknown_name("feature", name, FEATURES)
    centre, scale = FEATURES[name]
    return observations[..., list(FEATURES).index(name)] * scale + centre


def wait_k(k: int) -> Policy:
    """Return the policy that writes once it has read k words more than it has written."""
    require(1 <= k <= LONGEST_WAIT, f"k must be from 1 to {LONGEST_WAIT}, got {k}.")
    return lambda observations: (feature(observations, "ahead") >= k).astype(np.int64)


def confidence(threshold: float) -> Policy:
    """Return the policy that writes when the model's best token is likelier than `threshold`."""
    return lambda observations: (feature(observations, "best") > threshold).astype(np.int64)


def low_regret(threshold: float) -> Policy:
    """Return the policy that writes when the model predicts a regret below `threshold`.

    It also reads whatever it can without adding to its lag.
    """

    def policy(observations: Observations) -> NDArray[np.int64]:
        is_due = feature(observations, "slack") <= 0
        return (is_due & (feature(observations, "regret_all") < threshold)).astype(np.int64)

    return policy


def at_random(actions: int = 2, seed: int = 0) -> Policy:
    """Return the policy that draws each of this many actions uniformly."""
    generator = np.random.default_rng(seed)
    return lambda observations: generator.integers(actions, size=observations.shape[:-1])


def first_word(observations: Observations) -> NDArray[np.int64]:
    """Always take action 0. In a shortlist that is greedy decoding."""
    return np.zeros(observations.shape[:-1], np.int64)


def read_all(observations: Observations) -> NDArray[np.int64]:
    """Read the whole source before writing, since a read past its end writes."""
    return first_word(observations)
