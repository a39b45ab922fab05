"""Greedy decoding, sampling, beam search and MBR over any scorer, and the log-linear scorer."""

from mtgym.search.beam import Beam, NBest, beam_search
from mtgym.search.decoding import Decoding
from mtgym.search.decoding_names import make_decoding
from mtgym.search.features import load_features
from mtgym.search.log_linear import LogLinear
from mtgym.search.stepwise import Samples, greedy, sample
from mtgym.search.translator import Hypothesis, Translator

__all__ = [
    "Beam",
    "Decoding",
    "Hypothesis",
    "LogLinear",
    "NBest",
    "Samples",
    "Translator",
    "beam_search",
    "greedy",
    "load_features",
    "make_decoding",
    "sample",
]
