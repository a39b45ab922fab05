"""Ways to translate with a model: greedy decoding, sampling, beam search and minimum Bayes risk.

`Translator` works on text. `greedy`, `sample` and `beam_search` work on token ids, with any
`mtgym.models.Scorer`: a decoder, or a `LogLinear` combination of features. In shapes, B counts
sources, K the hypotheses of each, T their padded length and V the actions.
"""

from mtgym.search.beam import Beam, NBest, beam_search
from mtgym.search.decoding import Decoding
from mtgym.search.decoding_names import make_decoding
from mtgym.search.log_linear.features import load_features
from mtgym.search.log_linear.scorer import LogLinear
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
