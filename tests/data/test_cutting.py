import gzip
import hashlib
import random
import shutil

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from mtgym.data import load_task
from mtgym.data.cutting import cut, linked_groups

_PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, unique=True).map(
    lambda pairs: [(f"Satz {a}", f"sentence {b}") for a, b in pairs]
)


@given(_PAIRS)
def test_groups_are_the_connected_components(pairs):
    shares = np.array([[a[0] == b[0] or a[1] == b[1] for b in pairs] for a in pairs])
    count, labels = connected_components(shares)
    expected = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    assert sorted(linked_groups(pairs)) == sorted(expected)


def test_case_spacing_and_unicode_form_do_not_hide_a_link():
    pairs = [("Schön.", "Nice."), ("scho\u0308n .", "Pretty."), ("Hübsch.", "PRETTY."), ("a", "b")]
    assert linked_groups(pairs) == [[0, 1, 2], [3]]


@given(_PAIRS)
def test_a_cut_loses_nothing_and_ignores_order_and_direction(pairs):
    sizes = {"test": 4, "dev": 2}
    splits = cut(pairs, sizes)
    assert sorted(pair for split in splits.values() for pair in split) == sorted(pairs)
    assert all(len(splits[name]) <= size for name, size in sizes.items())
    sentences = [{text for pair in split for text in pair} for split in splits.values()]
    assert sum(map(len, sentences)) == len(set().union(*sentences))
    turned = cut([pair[::-1] for pair in random.Random(0).sample(pairs, len(pairs))], sizes)
    assert all({pair[::-1] for pair in turned[name]} == set(splits[name]) for name in splits)


def test_a_large_group_does_not_fill_the_test_set():
    pairs = [(f"ja {i}", "Yes.") for i in range(90)] + [(f"s{i}", f"t{i}") for i in range(100)]
    assert all(target != "Yes." for _, target in cut(pairs, {"test": 100})["test"])


def test_tanaka_is_cut_the_same_in_every_release(outside_data, tmp_path, monkeypatch):
    (tmp_path / "tanaka").mkdir()
    for name in ("train.ja", "train.en"):
        packed = (outside_data / "tanaka" / f"{name}.gz").read_bytes()
        (tmp_path / "tanaka" / name).write_bytes(gzip.decompress(packed))
    monkeypatch.setenv("MTGYM_CACHE", str(tmp_path))
    splits = [load_task("tanaka").split(name) for name in ("train", "dev", "test")]
    assert [len(split) for split in splits] == [44_491, 1_000, 4_500]
    digests = [hashlib.sha256("\n".join(s.sources).encode()).hexdigest()[:12] for s in splits]
    assert digests == ["46ac982c218e", "80b275eff2cc", "c6678c051b39"]
    english = [set(load_task("tanaka", "en-ja").split(n).sources) for n in ("train", "dev", "test")]
    assert english == [{text for each in s.references for text in each} for s in splits]
    assert sum(map(len, english)) == len(set().union(*english)) == 46_171


def test_multi30k_has_later_test_sets_by_name(outside_data, tmp_path, monkeypatch):
    for folder in ("multi30k", "multi30k-more"):
        for file in (outside_data / folder).iterdir():
            (tmp_path / "multi30k").mkdir(exist_ok=True)
            shutil.copy(file, tmp_path / "multi30k")
    monkeypatch.setenv("MTGYM_CACHE", str(tmp_path))
    task = load_task("multi30k")
    assert task.split("test") is task.split("test_2016_flickr")
    later = ("test_2017_flickr", "test_2018_flickr", "test_2017_mscoco")
    assert [len(task.split(name)) for name in later] == [1_000, 1_071, 461]
