"""Minimum risk annealing of feature weights (Smith and Eisner, 2006)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from mtgym import MtgymError
from mtgym_baselines.mert.objective import Objective, expected_error
from mtgym_baselines.mert.outer_loop import Fit, LogLinearTuning
from mtgym_baselines.mert.pool import Floats, Pool

_STAGES = 5


@dataclass(kw_only=True)
class LinearMinimumRisk(LogLinearTuning):
    """Tunes feature weights to minimise the expected error over n-best lists of dev.

    The model stays fixed. Only the weights of a few features, such as its log-probability and the
    output's length, are tuned on the dev split, and beam search ranks by their weighted sum.

    With S that sum, it minimises over each sentence's list (Smith and Eisner, 2006)

        Σₖ qₖ · error(yₖ),   qₖ ∝ exp(S(yₖ) / T)

    The temperature T is lowered in stages within each round.
    """

    temperature: float = 1.0
    """T at the start of each round; a higher T weights a list's entries more evenly. It applies to
    standardised features and weights of norm 1."""
    final_temperature: float = 0.05
    """T at the end of each round, at most --temperature. Near 0, only the top-ranked entry's error
    counts."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature", "final_temperature")
        if self.final_temperature > self.temperature:
            raise MtgymError(
                f"final_temperature must not exceed temperature, {self.temperature}, "
                f"got {self.final_temperature}."
            )

    def fit(
        self, pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
    ) -> Fit:
        errors, scales = objective.errors(pool, weights), pool.scales

        def risk(scaled: Floats, temperature: float) -> tuple[float, Floats]:
            value, gradient = expected_error(scaled / scales, pool, errors, temperature)
            return value, gradient / scales

        start = scaled = weights * scales
        for temperature in np.geomspace(self.temperature, self.final_temperature, _STAGES):
            unit = scaled / np.linalg.norm(scaled)
            scaled = minimize(risk, unit, (temperature,), "L-BFGS-B", jac=True).x
        before, after = (risk(each, self.final_temperature)[0] for each in (start, scaled))
        return Fit(scaled / scales, before, after)
