"""Translation metrics. BLEU, chrF and TER give the same scores as sacreBLEU.

A metric computes a row of statistics for each sentence, and a score from the sum of those rows. A
hypothesis is the translation being scored, and a reference is a human translation.
"""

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
