"""BLEU, chrF and TER as additive statistics, equal to sacreBLEU's."""

from mtgym.metrics.base import Metric
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.corpus import Scores, score_corpus
from mtgym.metrics.ter import Ter

__all__ = ["Bleu", "Chrf", "Metric", "Scores", "Ter", "score_corpus"]
