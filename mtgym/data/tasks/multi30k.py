"""Multi30k (Elliott, Frank, Sima'an and Specia, 2016; non-commercial research)."""

from functools import partial

from mtgym.data.corpus import Corpus
from mtgym.data.tasks.download import download
from mtgym.data.tasks.folder import Reader, find_splits

_COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
URL = f"https://raw.githubusercontent.com/multi30k/dataset/{_COMMIT}/data/task1/raw/"
SHA256 = {
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
}
LATER_SHA256 = {
    "test_2017_flickr.de.gz": "a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee",
    "test_2017_flickr.en.gz": "76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074",
    "test_2017_mscoco.de.gz": "799e4854c25d601cb6cb6be29eabe5667734c61ace2f495e03e429031a0bc338",
    "test_2017_mscoco.en.gz": "aab300bfb4427697987e02cd0aacd44bfe8aa50456231b6474c08038bbed2b58",
    "test_2018_flickr.de.gz": "ddd0130c7d97482dc5197a02141dae8dd79f20f03586c480d675c09a32daf608",
    "test_2018_flickr.en.gz": "ef4f4844037d4c5dea75c9a8ed5fd78905967a26f67c255e230cc9780032654d",
}
_LATER_TESTS = dict.fromkeys(name.partition(".")[0] for name in LATER_SHA256)


def multi30k_splits(pair: str) -> dict[str, Reader]:
    """`train`, `val` and the test set of 2016."""
    splits = find_splits(download("multi30k", URL, SHA256), pair)
    return {name: read for name, read in splits.items() if name not in _LATER_TESTS}


def later_tests(pair: str) -> dict[str, Reader]:
    """Return readers that download the later test sets. `test_all` adds that of 2016."""
    later = {name: partial(_read_later, name, pair) for name in _LATER_TESTS}
    return {**later, "test_all": partial(_read_all, pair)}


def _read_all(pair: str) -> Corpus:
    parts = [multi30k_splits(pair)["test_2016_flickr"]()]
    parts += [_read_later(name, pair) for name in _LATER_TESTS]
    sources = [source for part in parts for source in part.sources]
    references = [each for part in parts for each in part.references]
    return Corpus(sources, references, "multi30k test_all")


def _read_later(split: str, pair: str) -> Corpus:
    files = {name: checksum for name, checksum in LATER_SHA256.items() if name.startswith(split)}
    return find_splits(download("multi30k", URL, files), pair)[split]()
