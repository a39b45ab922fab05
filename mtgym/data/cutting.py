"""Cutting held-out splits from a list of pairs, so that linked sentences share a split."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from mtgym.data.corpus import Pair

_LARGEST_SHARE = 0.1  # of a held-out split that one group may fill
_ALWAYS_SMALL = 10  # pairs in a group


def cut(pairs: Sequence[Pair], sizes: Mapping[str, int], seed: int = 0) -> dict[str, list[Pair]]:
    """The splits named in `sizes`, each of at most that many pairs, and `train` with the rest.

    A hash of the sentences decides, so the cut does not depend on the order or the direction of
    the pairs, or on a library's random numbers. Each split keeps the pairs in their order.
    """
    split_of = ["train"] * len(pairs)
    room = dict(sizes)
    for _, group in sorted(
        (_lot(seed, [pairs[index] for index in group]), group) for group in linked_groups(pairs)
    ):
        for split, size in sizes.items():
            if len(group) <= min(room[split], max(_ALWAYS_SMALL, _LARGEST_SHARE * size)):
                room[split] -= len(group)
                for index in group:
                    split_of[index] = split
                break
    splits: dict[str, list[Pair]] = {name: [] for name in ("train", *sizes)}
    for pair, split in zip(pairs, split_of, strict=True):
        splits[split].append(pair)
    return splits


def linked_groups(pairs: Sequence[Pair]) -> list[list[int]]:
    """The indices of the pairs that any chain of shared sentences connects."""
    parent = list(range(len(pairs)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_with: dict[str, int] = {}
    for index, pair in enumerate(pairs):
        for sentence in pair:
            parent[root(index)] = root(first_with.setdefault(_plain(sentence), index))
    groups = defaultdict(list)
    for index in range(len(pairs)):
        groups[root(index)].append(index)
    return list(groups.values())


def _plain(sentence: str) -> str:
    """Sentences that differ only in case, spacing or Unicode form are the same sentence."""
    return "".join(unicodedata.normalize("NFKC", sentence).casefold().split())


def _lot(seed: int, group: list[Pair]) -> bytes:
    first = min(_plain(sentence) for pair in group for sentence in pair)
    return hashlib.sha256(f"{seed} {first}".encode()).digest()
