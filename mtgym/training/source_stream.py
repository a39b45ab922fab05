"""The order in which a run meets its sources."""

import numpy as np

from mtgym.data import Dataset
from mtgym.training.distributed.ranks import Ranks


class SourceStream:
    """An endless series of shuffled passes over a dataset. `drawn` is all of its state."""

    def __init__(self, dataset: Dataset, seed: int, ranks: Ranks) -> None:
        self._dataset, self._seed, self._ranks = dataset, seed, ranks
        self._epoch, self._order = -1, np.zeros(0, np.int64)
        self.drawn = 0

    def take(self, size: int) -> list[int]:
        """This rank's share of the next `size` indices."""
        drawable, indices = self._dataset.drawable, []
        for row in self._ranks.share(size):
            epoch, offset = divmod(self.drawn + row, len(drawable))
            if epoch != self._epoch:
                self._epoch = epoch
                self._order = np.random.default_rng([self._seed, epoch]).permutation(drawable)
            indices.append(self._order[offset])
        self.drawn += size
        return indices
