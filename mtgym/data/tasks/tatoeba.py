"""The bundled Spanish-English corpus, in its two splits."""

import lzma
from functools import cache
from importlib.resources import files

from mtgym.data.corpus import Pair
from mtgym.data.cutting import cut

_CORE_TEST_PAIRS = 5_500


@cache
def tatoeba_pairs() -> dict[str, list[Pair]]:
    packed = files("mtgym.data").joinpath("bundled/es-en.tsv.xz").read_bytes()
    splits: dict[str, list[Pair]] = {"train": [], "dev": [], "test": []}
    for row in lzma.decompress(packed).decode().rstrip("\n").split("\n")[1:]:
        split, spanish, english, _credit = row.split("\t", 3)
        splits[split].append((spanish, english))
    return splits


@cache
def core_pairs() -> dict[str, list[Pair]]:
    """The same dev, and a large test set cut from train, on which no default was chosen."""
    given = tatoeba_pairs()
    parts = cut(given["train"], {"test": _CORE_TEST_PAIRS})
    return {"train": parts["train"], "dev": given["dev"], "test": parts["test"]}
