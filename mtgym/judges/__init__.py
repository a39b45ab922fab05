"""Metrics and rewards that run a model. Their names are entry points, so nothing imports them."""

from mtgym.judges.metrics import HeadScore, Similarity

__all__ = ["HeadScore", "Similarity"]
