"""`mtgym train mert`."""

from dataclasses import dataclass

import numpy as np

from mtgym_baselines.mert.line_search import maximize
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.outer_loop import Fit, LogLinearTuning
from mtgym_baselines.mert.pool import Floats, Pool


@dataclass(kw_only=True)
class Mert(LogLinearTuning):
    """Minimum error rate training: tunes feature weights by line searches on the dev score.

    The model stays fixed. Only the weights of a few features, such as its log-probability and the
    output's length, are tuned on the dev split, and beam search ranks by their weighted sum.

    Each round decodes dev, adds the n-best lists to those of earlier rounds, and maximises the
    corpus score of their top-ranked entries by exact line searches (Och, 2003).
    """

    restarts: int = 4
    """Random starting points for the weight search in each round, besides the current weights."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("restarts")

    def fit(
        self, pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
    ) -> Fit:
        best = maximize(pool, objective, weights, rng, restarts=self.restarts)
        return Fit(best.weights, 1 - objective.reranked(pool, weights), 1 - best.value)
