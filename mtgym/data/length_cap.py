"""The length cap: the most actions in an episode, the end token included."""

import math

import numpy as np

from mtgym.data.tasks import Task
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer
from mtgym.data.tokenizers.tokenizer import Tokenizer

LEAST_RATIO = 2
_LARGEST_RATIO = 16  # or a few misaligned pairs would make every episode long
_UNMEASURED_RATIO = 8  # a vocabulary of English takes 6 for Japanese
_SLACK = 10
_SAMPLE = 1000  # sentences, since some tokenizers are slow
_SHARE_THAT_FITS = 0.995


def length_cap(
    tokenizer: Tokenizer, source_tokens: int, max_length: int | None, ratio: int | None
) -> int:
    """Return `max_length`, or else `ratio` times the source's tokens plus 10.

    A ratio of None has not been measured, so it leaves room for any pair of languages. The cap
    stays within the positions of a Hugging Face model.
    """
    cap = max_length or (ratio or _UNMEASURED_RATIO) * source_tokens + _SLACK
    if isinstance(tokenizer, HuggingFaceTokenizer):
        return tokenizer.fitted(cap, source_tokens)
    return cap


def measure_ratio(task: Task, tokenizer: Tokenizer) -> int | None:
    """Return the least ratio, from 2 to 16, whose caps fit 99.5% of the references of `train`.

    Returns None if the task has no such references.
    """
    if not task.has_split("train"):
        return None
    train = task.split("train")
    needed = [
        (len(tokenizer.encode(reference)) + 1 - _SLACK) / source_tokens
        for index in range(0, len(train), math.ceil(len(train) / _SAMPLE))
        if (source_tokens := len(tokenizer.encode_source(train.sources[index])))
        for reference in train.references[index]
    ]
    if not needed:
        return None
    ratio = math.ceil(np.quantile(needed, _SHARE_THAT_FITS, method="higher"))
    return min(max(ratio, LEAST_RATIO), _LARGEST_RATIO)
