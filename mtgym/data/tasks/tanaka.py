"""The Tanaka Corpus as cut by github.com/odashi/small_parallel_enja: 50,000 tokenised pairs."""

from functools import cache, partial
from pathlib import Path

from mtgym.data.corpus import Corpus, Pair
from mtgym.data.cutting import cut
from mtgym.data.lines import read_lines
from mtgym.data.tasks.download import download
from mtgym.data.tasks.folder import Reader

_COMMIT = "312408a11c5fbcbc09443bebb18121f7efdcd61e"
URL = f"https://raw.githubusercontent.com/odashi/small_parallel_enja/{_COMMIT}/"
SHA256 = {
    "train.en": "148b05dcd28638fe20ee84f2b1127001c80982be352007dda241fb759adadc76",
    "train.ja": "fc81a1434349ec98a449d7ae9cd2530057f689637684ecfed3501ea6a8a07ecc",
}
# The origin's own dev and test have 500 pairs each, too few to tell methods apart.
_HELD_OUT = {"test": 4_500, "dev": 1_000}


def tanaka_splits(pair: str) -> dict[str, Reader]:
    folder = download("tanaka", URL, SHA256)
    return {split: partial(_read, folder, pair, split) for split in ("train", "dev", "test")}


def _read(folder: Path, pair: str, split: str) -> Corpus:
    pairs = ((ja, en) if pair == "ja-en" else (en, ja) for ja, en in _cut(folder)[split])
    return Corpus.from_pairs(pairs, f"tanaka {split}")


@cache
def _cut(folder: Path) -> dict[str, list[Pair]]:
    pairs = zip(read_lines(folder / "train.ja"), read_lines(folder / "train.en"), strict=True)
    return cut(list(dict.fromkeys(pairs)), _HELD_OUT)
