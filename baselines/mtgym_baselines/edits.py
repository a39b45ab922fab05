"""Random edits of token lists. `words` holds the ids that an edit may write, in rising order."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax


def hamming_draw(
    tokens: Sequence[int], words: Sequence[int], temperature: float, rng: Generator
) -> list[int]:
    """A list of the same length, with probability ∝ exp(−Hamming distance / T), exactly.

    The distance is a sum over positions, so each changes on its own: one way to stay, of weight 1,
    against v − 1 ways to change, of weight exp(−1 / T) each.
    """
    odds = (len(words) - 1) * math.exp(-1 / temperature)
    changes = (rng.random(len(tokens)) < odds / (1 + odds)).tolist()
    pairs = zip(tokens, changes, strict=True)
    return [_another(token, words, rng) if change else token for token, change in pairs]


def edit_draw(
    tokens: Sequence[int], words: Sequence[int], temperature: float, rng: Generator
) -> list[int]:
    """A list with probability roughly ∝ exp(−edit distance / T), by `log_edit_counts`."""
    chances = _edit_chances(len(tokens), len(words), temperature)
    edits, substitutions = divmod(int(rng.choice(chances.size, p=chances)), len(tokens) + 1)
    substituted = set(rng.permutation(len(tokens))[:substitutions].tolist())

    # Shuffling the insertions among the kept tokens makes every spread over the gaps as likely.
    insertions = edits - substitutions
    turns = iter((rng.permutation(len(tokens) - substitutions + insertions) < insertions).tolist())
    edited = []
    for position, token in enumerate(tokens):
        if position in substituted:
            word = words[int(rng.integers(len(words)))]
            if word != token:  # drawing the token itself stands for deleting it
                edited.append(word)
        else:
            while next(turns):
                edited.append(words[int(rng.integers(len(words)))])
            edited.append(token)
    return edited + [words[int(rng.integers(len(words)))] for _ in turns]


def log_edit_counts(length: int, vocabulary: int) -> NDArray[np.float64]:
    """(2m + 1, m + 1) at [e, s], the log of C(m, s) · C(m + e − 2s, e − s) · vᵉ.

    That is how Norouzi et al. (2016) count the ways to make e edits to m tokens, s of them
    substitutions or deletions. Several ways can give one list, so it overcounts lists.
    """
    counts = np.full((2 * length + 1, length + 1), -np.inf)
    for e in range(2 * length + 1):
        for s in range(min(e, length) + 1):
            ways = math.comb(length, s) * math.comb(length + e - 2 * s, e - s)
            counts[e, s] = math.log(ways) + e * math.log(vocabulary)
    return counts


def switch_out(
    tokens: Sequence[int], words: Sequence[int], temperature: float, rng: Generator
) -> list[int]:
    """Replace n tokens with other words, for an n drawn ∝ exp(−n / T). T = 0 replaces none.

    Tokens that are not among `words` stay as they are.
    """
    switched = list(tokens)
    if temperature == 0 or len(words) < 2:
        return switched
    places = [place for place, token in enumerate(tokens) if _is_among(token, words)]
    chances = np.exp(-np.arange(len(places) + 1) / temperature)
    count = rng.choice(len(chances), p=chances / chances.sum())
    for place in rng.permutation(places)[:count].tolist():
        switched[place] = _another(tokens[place], words, rng)
    return switched


@lru_cache(maxsize=256)
def _edit_chances(length: int, vocabulary: int, temperature: float) -> NDArray[np.float64]:
    edits = np.arange(2 * length + 1)[:, None]
    return softmax((log_edit_counts(length, vocabulary) - edits / temperature).ravel())


def _is_among(token: int, words: Sequence[int]) -> bool:
    place = bisect_left(words, token)
    return place < len(words) and words[place] == token


def _another(token: int, words: Sequence[int], rng: Generator) -> int:
    """Any of `words` but this one, uniformly."""
    return words[(bisect_left(words, token) + int(rng.integers(1, len(words)))) % len(words)]
