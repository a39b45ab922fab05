"""The Tanaka Corpus as cut by github.com/odashi/small_parallel_enja: 50,000 tokenised pairs."""

from mtgym.data.corpus import Pair
from mtgym.data.cutting import cut
from mtgym.data.lines import read_lines
from mtgym.data.tasks.download import download

_COMMIT = "312408a11c5fbcbc09443bebb18121f7efdcd61e"
URL = f"https://raw.githubusercontent.com/odashi/small_parallel_enja/{_COMMIT}/"
SHA256 = {
    "train.en": "148b05dcd28638fe20ee84f2b1127001c80982be352007dda241fb759adadc76",
    "train.ja": "fc81a1434349ec98a449d7ae9cd2530057f689637684ecfed3501ea6a8a07ecc",
}
# The origin's own dev and test have 500 pairs each, too few to tell methods apart.
_HELD_OUT = {"test": 4_500, "dev": 1_000}


def tanaka_pairs() -> dict[str, list[Pair]]:
    folder = download("tanaka", URL, SHA256)
    pairs = zip(read_lines(folder / "train.ja"), read_lines(folder / "train.en"), strict=True)
    return cut(list(dict.fromkeys(pairs)), _HELD_OUT)
