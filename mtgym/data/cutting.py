"""Cutting held-out splits from a list of pairs, so that linked sentences share a split."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from mtgym.data.corpus import Pair

_LARGEST_SHARE = 0.1  # of a held-out split that one group may fill
_ALWAYS_SMALL = 10  # pairs in a group


def cut(pairs: Sequence[Pair], sizes: Mapping[str, int], seed: int = 0) -> dict[str, list[Pair]]:
    """The splits named in `sizes`, each of about that many pairs, and `train` with the rest.

    A hash of the sentences decides, so the cut does not depend on the order or the direction of
    the pairs, or on a library's random numbers. Each split keeps the pairs in their order.
    """
    left = sorted(linked_groups(pairs), key=lambda group: _lot(seed, [pairs[i] for i in group]))
    split_of = ["train"] * len(pairs)
    for split, size in sizes.items():
        taken = _take(left, size)
        for index in chain.from_iterable(taken):
            split_of[index] = split
        left = [group for group in left if split_of[group[0]] == "train"]
    splits: dict[str, list[Pair]] = {name: [] for name in ("train", *sizes)}
    for pair, split in zip(pairs, split_of, strict=True):
        splits[split].append(pair)
    return splits


def _take(groups: list[list[int]], size: int) -> list[list[int]]:
    """The first groups that fit or, if none does, the smallest. One is always left for train."""
    taken, room = [], size
    for group in groups:
        if len(group) <= min(room, max(_ALWAYS_SMALL, _LARGEST_SHARE * size)):
            taken.append(group)
            room -= len(group)
    if size and not taken:
        taken = sorted(groups, key=len)[:1]
    return taken[: max(len(groups) - 1, 0)]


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
            parent[root(index)] = root(first_with.setdefault(plain(sentence), index))
    groups = defaultdict(list)
    for index in range(len(pairs)):
        groups[root(index)].append(index)
    return list(groups.values())


def plain(sentence: str) -> str:
    """Return the key by which sentences are compared: without case, spacing or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", sentence).casefold().split())


def _lot(seed: int, group: list[Pair]) -> bytes:
    first = min(plain(sentence) for pair in group for sentence in pair)
    return hashlib.sha256(f"{seed} {first}".encode()).digest()
