"""Decoding with a weighted sum of features. Only this package reads a run's tuned weights."""

from mtgym.search.log_linear.features import load_features
from mtgym.search.log_linear.scorer import LOG_PROB, LogLinear
from mtgym.search.log_linear.tuned import (
    feature_names,
    feature_values,
    hand_over_features,
    log_prob_weight,
    scorer_of,
)

__all__ = [
    "LOG_PROB",
    "LogLinear",
    "feature_names",
    "feature_values",
    "hand_over_features",
    "load_features",
    "log_prob_weight",
    "scorer_of",
]
