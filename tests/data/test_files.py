import bz2
import gzip
import json
import lzma

import pytest

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Dataset, load_task, printable, read_lines

SOURCES = ['Er sagt "ja".', "Zeile\u2028eins\x85", "你好 مرحبا"]
TARGETS = ['He says "yes".', "Line one", "Hello"]
SAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}
PAIRS = list(zip(SOURCES, TARGETS, strict=True))
FORMS = {
    "aligned": {"train.de": SOURCES, "train.en": TARGETS},
    "upper case and gzip": {"Train.DE.gz": SOURCES, "TRAIN.en": TARGETS},
    "xz and bz2": {"train.de.xz": SOURCES, "train.en.BZ2": TARGETS},
    "named for the pair": {"train.de-en.de": SOURCES, "train.de-en.en": TARGETS},
    "named for the other direction": {"train.en-de.de.gz": SOURCES, "train.en-de.en": TARGETS},
    "tsv with long headings": {
        "train.de-en.tsv": ["source_text\tTarget Text", *(f"{a}\t{b}" for a, b in PAIRS)]
    },
    "tsv": {"train.tsv": [f"{a}\t{b}" for a, b in PAIRS]},
    "tsv with header": {"train.tsv": ["DE\tEN", *(f"{a}\t{b}\t" for a, b in PAIRS), ""]},
    "tsv with titles": {
        "train.tsv": ["Corpus\t", "# 2024", "\t", "de\ten", *(f"{a}\t{b}" for a, b in PAIRS)]
    },
    "jsonl": {
        "train.jsonl": [
            json.dumps({"translation": {"en": b, "de": a}}, ensure_ascii=False) for a, b in PAIRS
        ]
    },
}


def write(folder, files, save=str.encode):
    for name, lines in files.items():
        content = save("\n".join(lines) + "\n")
        packer = {"gz": gzip, "xz": lzma, "bz2": bz2}.get(name.lower().rpartition(".")[2])
        (folder / name).write_bytes(packer.compress(content) if packer else content)
    return folder


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_corpus(tmp_path, form, saved):
    corpus = load_task(write(tmp_path, FORMS[form], SAVED[saved]), "de-en").split("train")
    assert corpus.sources == SOURCES
    assert corpus.references == [(target,) for target in TARGETS]


def test_several_references_of_which_a_blank_is_missing(tmp_path):
    files = {
        "dev.de": ["a", "b"],
        "dev.en": ["x", "y"],
        "dev.en.1": ["", "z"],
        "dev.en.2": ["w", " "],
    }
    corpus = load_task(write(tmp_path, files), "de-en").split("dev")
    assert corpus.references == [("x", "w"), ("y", "z")]


def test_split_aliases_and_warmup(folder_task):
    task = load_task(folder_task, "de-en")
    assert task.split("dev") is task.split("val")
    assert task.split("test") is task.split("test2016")
    assert task.split("warmup").sources == task.split("train").sources[::10]
    write(folder_task, {"test2017.tsv": ["a\tb"]})
    with pytest.raises(MtgymError, match="test2016 or test2017"):
        load_task(folder_task, "de-en").split("test")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.de": b"a\nb\n", "train.en": b"a\n"}, r"train.en has 1 .*train.de has 2.*line 2"),
        ({"train.de": b"a\n", "train.en": b"a\n\n"}, "line 2 is blank"),
        ({"train.tsv": "a\tb\nä\tb\n".encode("latin-1")}, "train.tsv, line 2: not UTF-8"),
        ({"train.tsv": b"\xef\xbb\xbfcaf\xe9\tb\n"}, r"not UTF-8 \(byte 0xe9\)"),
        ({"train.tsv": "a\tb\r\n".encode("utf-16")}, "train.tsv, line 1: not UTF-8"),
        ({"train.tsv": "a\tb\n".encode("utf-16-le")}, "train.tsv, line 1: .*UTF-16"),
        ({"train.tsv": b"a\tb\n" + b"x" * 10**6}, "train.tsv, line 2: longer than"),
        ({"train.de": b"a\rb\r", "train.en": b"a\nb\n"}, "CR alone"),
        ({"train.de": b"a\rb\n", "train.en": b"a\nb\n"}, "CR alone"),
        ({"train.tsv": b"a\tb\nc,d\n"}, "line 2: expected 2 cells and found 1"),
        ({"train.tsv": b"id\tde\ten\n1\ta\tb\n"}, "'id' is neither the source nor"),
        ({"train.tsv": b"Corpus\t\na\tb\n"}, "line 1: .*If it is a title"),
        ({"train.tsv": b"a\tb\nde\ten\nc\td\n"}, "line 1: a full row stands above the header"),
        ({"train.tsv": b"de\ten\t\nein\tHund\tdog\n"}, "line 2: expected 2 cells and found 3"),
        ({"train.tsv": b"Ja.\tYes.\nEin\tHund.\tA dog.\n"}, "sentence with a tab in it"),
        ({"train.tsv": b"\ta\tb\n\tc\td\n"}, "column 1 holds numbers or ids, or nothing"),
        ({"train.tsv": b""}, "holds no sentences"),
        ({"train.tsv.gz": b"plain"}, "Cannot read .*train.tsv.gz"),
        ({"train.tsv.xz": b"plain text"}, "Cannot read .*train.tsv.xz"),
        ({"train.en-de.tsv": b"dog\tHund\n"}, "named for the opposite direction"),
        ({"train.en-de.tsv": b"source\ttarget\ndog\tHund\n"}, "named for the opposite direction"),
        ({"all.csv": b"", "notes.md": b""}, "No corpus in .*mtgym prepare"),
        ({"all.de": b"a", "all.en": b"b"}, "Choose from: all.*mtgym prepare"),
        ({"train.jsonl": b'{"de": "a", "en": "b"}'}, "expected JSON like .*mtgym prepare"),
        ({"train.jsonl": b'\n{"translation": {"de": "a", "en": 3}}'}, "line 2: expected JSON"),
        ({"train.tsv": b"a\tb", "train.jsonl": b""}, "two forms"),
        ({"train.fr": b"a", "train.en": b"b"}, "expected NAME.de with NAME.en"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(MtgymError, match=message):
        load_task(tmp_path, "de-en").split("train")


def test_training_drops_pairs_aloud_and_evaluation_drops_none(tmp_path):
    rows = ["a\tb", "\tb", "a\t", "a " * 300 + "\tb", "a\t" + "b " * 300, "c\td"]
    write(
        tmp_path,
        {"train.tsv": rows, "dev.tsv": [row.replace("a", "x").replace("c", "y") for row in rows]},
    )
    with pytest.warns(MtgymWarning, match="4 of 6 pairs dropped.*first is pair 2"):
        assert Dataset(tmp_path, tokenizer="words").drawable.tolist() == [0, 5]
    dev = Dataset(tmp_path, split="dev", tokenizer="words")
    assert dev.drawable.tolist() == list(range(6))
    assert dev.source_width == 300


def test_decomposed_references_stay_untouched_and_are_named(tmp_path):
    write(tmp_path, {"dev.de": ["a", "b"], "dev.en": ["x", "cafe\u0301"]})
    with pytest.warns(MtgymWarning, match="dev.en, line 2: decomposed"):
        assert load_task(tmp_path, "de-en").split("dev").references[1] == ("cafe\u0301",)


def test_decomposed_accents_behind_json_escapes_are_named(tmp_path):
    record = json.dumps({"translation": {"de": "a", "en": "cafe\u0301"}})
    write(tmp_path, {"dev.jsonl": ["", record]})
    with pytest.warns(MtgymWarning, match="dev.jsonl, line 2: decomposed"):
        load_task(tmp_path, "de-en").split("dev")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "sources"),
    [
        (["en\tde", "b\ta"], ["a"]),
        (["de\ten", "a\tb", "de\ten", "c\td"], ["a", "c"]),
        (["de\ten", "a\tb", '"""c"""\td'], ["a", '"c"']),
        (['"de"\t"en"', '"a"\t"b"'], ["a"]),
        (["Ja.\tYes.", '"Nein."\t"No."'], ["Ja.", '"Nein."']),
    ],
)
def test_a_table_is_read_as_its_writer_meant_it(tmp_path, rows, sources):
    assert load_task(write(tmp_path, {"dev.tsv": rows}), "de-en").split("dev").sources == sources


@pytest.mark.filterwarnings("error")
def test_a_header_allows_rows_with_fewer_references(tmp_path):
    write(tmp_path, {"dev.tsv": ["source\tref 1\tref 2", "a\tx", "b\tx", "c\tx\ty"]})
    assert load_task(tmp_path).split("dev").references == [("x",), ("x",), ("x", "y")]


def test_an_unrelated_file_leaves_the_other_splits_usable(folder_task):
    width = Dataset(folder_task, pair="de-en", tokenizer="words").source_width
    write(folder_task, {"metadata.jsonl": ['{"licence": "none"}']})
    with pytest.warns(MtgymWarning, match="metadata is ignored"):
        assert Dataset(folder_task, pair="de-en", tokenizer="words").source_width == width


def test_a_stray_carriage_return_does_not_end_a_line(tmp_path):
    assert read_lines(write(tmp_path, {"a": ["z", "x\ry"]}) / "a") == ["z", "x\ry"]


def test_printable_text_is_one_inert_line():
    assert printable("a\nb\u2028\x1b[2Jü") == "a b \\x1b[2Jü"
