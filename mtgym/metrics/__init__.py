"""Metrics as additive statistics. BLEU, chrF and TER equal sacreBLEU's."""

from mtgym.metrics.base import Metric
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.corpus import Scores, score_corpus
from mtgym.metrics.gleu import Gleu
from mtgym.metrics.metric_names import make_metric
from mtgym.metrics.segmentation import Segmentation
from mtgym.metrics.ter import Ter

__all__ = [
    "Bleu",
    "Chrf",
    "Gleu",
    "Metric",
    "Scores",
    "Segmentation",
    "Ter",
    "make_metric",
    "score_corpus",
]
