"""Counting n-grams of words or characters."""

from collections import Counter
from collections.abc import Hashable, Sequence


def count_ngrams(units: Sequence[str], max_order: int) -> list[Counter[Hashable]]:
    """One counter for each order from 1 to `max_order`."""
    shifted = [units[start:] for start in range(max_order)]
    return [Counter(zip(*shifted[:order], strict=False)) for order in range(1, max_order + 1)]


def count_matches(hypothesis: Counter[Hashable], reference: Counter[Hashable]) -> int:
    return sum(
        [min(hypothesis[ngram], reference[ngram]) for ngram in hypothesis.keys() & reference]
    )
