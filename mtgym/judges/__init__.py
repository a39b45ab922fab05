"""Metrics and rewards that run a model. Their names are entry points, so nothing imports them."""

from mtgym.judges.metrics import HeadScore, Similarity
from mtgym.judges.reward_model import Learned, LogProb

__all__ = ["HeadScore", "Learned", "LogProb", "Similarity"]
