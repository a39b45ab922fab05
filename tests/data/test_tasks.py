import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.data import Corpus, load_task
from mtgym.data.tasks import multi30k
from mtgym.data.tokenizers.subwords import SubwordTokenizer
from mtgym.data.tokenizers.words import WordTokenizer


def test_the_bundled_task_groups_references_and_keeps_splits_apart():
    task = load_task()
    splits = [task.split(name) for name in ("train", "dev", "test")]
    assert [sum(map(len, each.references)) for each in splits] == [32_004, 1_399, 1_269]
    sources = [source for each in splits for source in each.sources]
    assert len(set(sources)) == len(sources)
    assert splits[0].sources[:2] == ["Ve.", "Vete."]


def test_every_bundled_training_reference_round_trips():
    task = load_task()
    tokenizer = task.tokenizer()
    texts = [text for references in task.split("train").references for text in references]
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts
    assert [tokenizer.token(i) for i in tokenizer.encode("I don't know.")] == [
        *("I", "don't", "know", ".")
    ]


@given(st.text(max_size=30))
def test_words_round_trip_any_text_they_were_learned_from(text):
    learned = WordTokenizer.learn(Corpus([text], [(text,)], "test"))
    tokenizer = WordTokenizer.from_bytes(learned.to_bytes())
    assert tokenizer.decode(tokenizer.encode(text)) == text


SUBWORDS = SubwordTokenizer.learn(Corpus(["ein Hund"], [("a dog",)], "test"))


@given(st.text(st.characters(codec="utf-8", exclude_characters="▁"), max_size=30))
def test_subwords_round_trip_unseen_text(text):
    silent = [SUBWORDS.pad_id, SUBWORDS.bos_id]
    assert SUBWORDS.decode([*silent, *SUBWORDS.encode(text), SUBWORDS.eos_id]) == text


@pytest.mark.parametrize("tokenizer", [SUBWORDS, load_task().tokenizer()])
def test_a_source_reads_the_same_with_decomposed_accents(tokenizer):
    assert tokenizer.encode_source("Esta\u0301  aqui\u0301") == tokenizer.encode_source("Está aquí")


@pytest.fixture
def mirror(folder_task, tmp_path, monkeypatch):
    """Serves a small corpus on loopback in Multi30k's place, and lists the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder_task))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sums = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder_task.iterdir()}
    monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(multi30k, "SHA256", sums)
    monkeypatch.setenv("MTGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield requests
    server.shutdown()
    server.server_close()


def test_multi30k_downloads_once_and_mends_a_damaged_cache(mirror, tmp_path):
    assert load_task("multi30k").split("train").sources[0] == "Der Hund schläft hier."
    assert len(mirror) == 6
    (tmp_path / "cache/multi30k/val.en").write_text("damaged")
    assert load_task("multi30k", "en-de").split("dev").sources[0] == "The dog sleeps here."
    assert mirror[6:] == ["/val.en"]


def test_a_wrong_checksum_leaves_nothing_in_the_cache(mirror, folder_task, tmp_path):
    (folder_task / "val.de").write_text("changed")
    with pytest.raises(MtgymError, match=r"val\.de: its checksum is wrong"):
        load_task("multi30k")
    assert not (tmp_path / "cache/multi30k/val.de").exists()


def test_the_real_multi30k_matches_the_checksums_and_aligns(outside_data):
    folder = outside_data / "multi30k"
    sums = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.iterdir()}
    assert sums == multi30k.SHA256
    task = load_task(folder, "de-en")
    assert [len(task.split(name)) for name in ("train", "dev", "test")] == [29_000, 1_014, 1_000]
