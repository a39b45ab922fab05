"""From an n-best file to a pool and a starting point."""

from collections.abc import Sequence

import numpy as np

from mtgym_baselines.mert.nbest_file import NBestFile
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.pool import Floats, Pool, fingerprint


def pool_of(nbest: NBestFile, references: Sequence[Sequence[str]], objective: Objective) -> Pool:
    """Lines are duplicates only if both their text and their features are the same."""
    sentences = nbest.sentences.tolist()
    keys = map(fingerprint, sentences, nbest.texts, (row.tobytes() for row in nbest.features))
    statistics = objective.statistics(
        [""] * len(sentences), nbest.texts, [references[i] for i in sentences]
    )
    return Pool.pack(nbest.sentences, np.fromiter(keys, np.int64), nbest.features, statistics)


def decoder_weights(nbest: NBestFile) -> Floats:
    """The weights that best explain the totals, or equal weights if none do."""
    weights: Floats = np.linalg.lstsq(nbest.features, nbest.totals)[0].astype(np.float64)
    return weights if weights.any() else np.ones(len(weights))
