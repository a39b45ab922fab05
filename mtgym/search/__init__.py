"""Greedy decoding, sampling and beam search over any scorer."""

from mtgym.search.beam import Beam, NBest, beam_search
from mtgym.search.stepwise import Samples, greedy, sample
from mtgym.search.translator import Hypothesis, Translator

__all__ = [
    "Beam",
    "Hypothesis",
    "NBest",
    "Samples",
    "Translator",
    "beam_search",
    "greedy",
    "sample",
]
