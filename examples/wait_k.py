"""A wrapper that changes what the decoder sees: at step t, only the first t + 1 source words.

mtgym train rloo --task tatoeba-core --wrapper examples/wait_k.py:WaitOne --out run
"""

import numpy as np
from gymnasium.vector import VectorObservationWrapper


class WaitOne(VectorObservationWrapper):
    def observations(self, observations):
        shown = np.minimum(observations["source_length"], observations["prefix_length"] + 1)
        return observations | {"source_length": shown}
