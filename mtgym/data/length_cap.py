"""The length cap, the most actions in an episode, and the references that none can write."""

import math
import random
from collections.abc import Sequence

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
_SAMPLE = 2000  # sentences, since some tokenizers are slow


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


def out_of_reach(
    tokenizer: Tokenizer, references: Sequence[Sequence[str]], caps: Sequence[int]
) -> list[tuple[float, str]]:
    """Return the share of references over their length cap, and the share that cannot be spelled.

    Each comes with a message that has its remedy. A corpus of more than 2,000 sentences is measured
    on a fixed sample of that size.
    """
    sample = sorted(random.Random(0).sample(range(len(caps)), min(len(caps), _SAMPLE)))
    encoded = [(text, tokenizer.encode(text), caps[i]) for i in sample for text in references[i]]
    # At the cap an episode is paid without its end token, so that needs no room.
    too_long = [len(ids) for _, ids, cap in encoded if len(ids) > cap]
    spelled = ((text, tokenizer.decode(ids)) for text, ids, _ in encoded)
    # No metric counts the spaces between words.
    changed = [f"{a!r} becomes {b!r}" for a, b in spelled if a.split() != b.split()]
    counts = {
        "exceed the length cap, so no episode can write them whole. Raise it with --max-length "
        f"{max(too_long, default=0) + 1} (max_length in Python).": len(too_long),
        f"cannot be spelled with this vocabulary: {''.join(changed[:1])}. Start from a model of "
        "this language, or learn a vocabulary that spells everything with --init none "
        "--tokenizer subwords.": len(changed),
    }
    total, sampled = len(encoded), " sampled" * (len(caps) > _SAMPLE)
    return [
        (n / total, f"{100 * n / total:.3g}% of the references ({n:,} of {total:,}{sampled}) {why}")
        for why, n in counts.items()
    ]
