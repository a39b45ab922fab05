"""`mtgym prepare`: each form gives the pairs that were written into it, or names its fault."""

import csv
import gzip
import io
import json
import lzma
import sys
import warnings
import zipfile
from xml.sax.saxutils import escape

import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from mtgym import MtgymError, MtgymWarning
from mtgym.data import load_task
from mtgym.data.cutting import cut
from mtgym.data.prepare.reading import Inputs, read_splits

PAIRS = [
    ("Hallo, du; Käse.", "Hello, you; cheese."),
    ('"Ja", sagt er.', '"Yes," he says.'),
    ("NA", "null"),
    ("=1 < 2 & 你好", "007"),
]
ROWS = [(n, en, 0.5, de) for n, (de, en) in enumerate(PAIRS)]
GERMAN, ENGLISH = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_parquet(records):
    parquet.write_table(pa.Table.from_pylist(records), content := io.BytesIO())
    return content.getvalue()


def as_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def as_tmx(units):
    variant = '<tuv xml:lang="{}"><note>no text</note><seg>{}</seg></tuv>'
    body = ("<tu>" + "".join(variant.format(*v) for v in unit.items()) + "</tu>" for unit in units)
    return f"<tmx><header/><body>{''.join(body)}</body></tmx>"


HEADED = [("id", "EN", "score", "de"), *ROWS]
RECORDS = [{"source": "web", "de": de, "en": en} for de, en in PAIRS]
NESTED = [{"id": 1, "translation": {"de": de, "en": en}} for de, en in PAIRS]
UNITS = [
    {"EN-GB": escape(en), "fr": "non", "de": f"<bpt>&lt;b&gt;</bpt><hi>{escape(de)}</hi><ph/>"}
    for de, en in PAIRS
]
RAW_TSV = "".join(f"{de}\t{en}\n" for de, en in PAIRS)
FORMS = {
    "csv": {"a.csv": table(HEADED)},
    "csv from Excel": {
        "A.CSV": "\ufeffsep=;\r\nMy corpus;;;\r\n;;;\r\n" + table(HEADED, delimiter=";")
    },
    "csv named for the other direction": {"en-de.csv": table(HEADED)},
    "csv from a Mac": {"a.csv": table(HEADED, lineterminator="\r")},
    "joined csv": {"a.csv": table([*HEADED[:3], HEADED[0], *HEADED[3:]])},
    "two tables": {
        "a.train.csv.gz": gzip.compress(table(HEADED[:3]).encode()),
        "b.train.jsonl": json_lines(RECORDS[2:]),
    },
    "csv without header": {"a.csv": table(PAIRS, delimiter=";")},
    "tsv": {"a.tsv": "source_text\ttarget_text\n" + RAW_TSV},
    "tsv as text": {"a.txt": RAW_TSV},
    "tsv from pandas": {"a.tsv": table([("", *HEADED[0][1:]), *ROWS], delimiter="\t")},
    "tsv from R": {"a.tsv": table(HEADED, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC)},
    "jsonl": {"a.jsonl.xz": lzma.compress(json_lines(RECORDS).encode())},
    "json array": {"a.json": json.dumps(NESTED, indent=1)},
    "parquet": {"a.parquet": as_parquet(RECORDS)},
    "nested parquet": {"a.parquet": as_parquet(NESTED)},
    "tmx": {"a.tmx": as_tmx(UNITS)},
    "tmx in UTF-16": {"a.tmx.gz": gzip.compress(as_tmx(UNITS).encode("utf-16"))},
    "line files": {"a.en": ENGLISH + "\n", "b.DE.gz": gzip.compress(GERMAN.encode())},
    "line files by role": {"target.txt": ENGLISH, "source.txt": GERMAN},
    "line files with more endings": {"train.en.tok": ENGLISH, "train.de.tok": GERMAN},
    "line files by language name": {"English.txt": ENGLISH, "deutsch.txt": GERMAN},
    "line files in folders": {"eng/a.txt": ENGLISH, "deu/a.txt": GERMAN},
    "line files by a folder's direction": {"eng-deu/a.src": ENGLISH, "eng-deu/a.trg": GERMAN},
    "line files by a name's direction": {"mt_en_de.src": ENGLISH, "mt_en_de.tgt": GERMAN},
    "line files of FLORES": {"eng_Latn.train": ENGLISH, "deu_Latn.train": GERMAN},
    "shards": {
        "a-00000-of-00002.parquet": as_parquet(RECORDS[:2]),
        "a-00001-of-00002.parquet": as_parquet(RECORDS[2:]),
    },
    "zip": {
        "de-en.txt.zip": as_zip(
            {"c/X.de-en.en": ENGLISH, "c/X.de-en.de": GERMAN, "README": "", "__MACOSX/._X.de": "?"}
        )
    },
    "zip of a table": {"a.zip": as_zip({"a.csv": table(HEADED), "LICENSE": "free"})},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [folder / name for name in files]


@pytest.fixture
def prepare(cli, tmp_path):
    def run(files, *flags, pair="de-en"):
        out = tmp_path / "task"
        result = cli("prepare", *write(tmp_path, files), "--pair", pair, "--out", out, *flags)
        assert out.exists() == (result.status == 0)
        if out.exists():
            task = load_task(out, pair)
            corpora = {name: task.split(name) for name in task.split_names}
            result.splits = {
                name: [
                    (s, r) for s, each in zip(c.sources, c.references, strict=True) for r in each
                ]
                for name, c in corpora.items()
            }
            result.pairs = sorted(pair for pairs in result.splits.values() for pair in pairs)
        return result

    return run


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_task(prepare, form):
    result = prepare(FORMS[form])
    assert (result.status, result.err) == (0, "")
    assert result.splits == cut(PAIRS, {"test": 1, "dev": 1})


@pytest.mark.parametrize(
    ("files", "columns"),
    [
        (
            {"a.csv": table([("Nr", "Englisch", "Note", "Deutscher Satz"), *ROWS])},
            ("deutscher satz", "Englisch"),
        ),
        ({"a.csv": table(ROWS)}, (4, 2)),
        ({"en-de.csv": table([("id", "source", "score", "target"), *ROWS])}, ("target", "source")),
        ({"a.csv": table(HEADED)}, (4, 2)),
        (
            {"a.jsonl": json_lines({"in": de, "out": {"gold": en}} for de, en in PAIRS)},
            ("in", "out.gold"),
        ),
    ],
)
def test_columns_are_chosen_by_name_or_number(prepare, files, columns):
    assert prepare(files, "--columns", *columns).pairs == sorted(PAIRS)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": table(ROWS)}, "Choose two with --columns"),
        ({"a.csv": table([("English", "French"), *PAIRS])}, "may be a header or a pair"),
        ({"a.csv": table([("auf Englisch", "auf Deutsch"), *PAIRS])}, "may be a header or a pair"),
        ({"a.csv": "src,tgt,ref\na,b,c\n"}, "could each be meant"),
        ({"a.csv": "de,en-GB,en-US\na,b,c\n"}, "could each be meant"),
        ({"a.csv": "src,tgt,src_lang\na,b,de\nc,d,en\n"}, "'src_lang' says 'en'"),
        ({"a.csv": "src,tgt,lp\na,b,de-en\nc,d,en-de\n"}, "'lp' says 'en-de'"),
        ({"a.csv": table([("Unnamed: 0", "Unnamed: 1"), *PAIRS])}, "may be a header"),
        ({"z.txt": GERMAN, "a.txt": ENGLISH}, "--source FILE --target FILE"),
        ({"a.de": GERMAN, "a.labels": ENGLISH}, "--source FILE --target FILE"),
        ({"a.de": GERMAN, "a.hyp.en": ENGLISH}, "--source FILE --target FILE"),
        ({"a2019.de": GERMAN, "a2020.en": ENGLISH}, "--source FILE --target FILE"),
        ({"a.de-en.de": GERMAN, "a.en-de.en": ENGLISH}, "--source FILE --target FILE"),
        ({"fr-en/a.src": GERMAN, "fr-en/a.tgt": ENGLISH}, "neither de nor en"),
        ({"train.de": GERMAN, "test.en": ENGLISH}, "different splits"),
        ({"a.tsv": 'de\ten\na\t"b\nc\td\ne\nf\tg"\nh\ti\n'}, "line 4: expected 2 cells"),
        ({"a.tsv": 'de\ten\n"a\tb\nc\nd"\te\n'}, "line 3: expected 2 cells"),
        ({"a.csv": 'de,en\na,"b\nc,d\ne,f"\n'}, "runs on over other rows"),
        ({"a.csv": "src,translation,reference\na,b,c\n"}, "could each be meant"),
        ({"a.csv": "de,en,en\na,b,c\n"}, "could each be meant"),
        ({"a.csv": "Eins, zwei;One, two\n"}, "commas or semicolons"),
        (
            {"a.csv": "de,en,note\na,b,\nJa, gut,Fine,\nc,d,\n"},
            "line 3: expected 3 cells and found 4",
        ),
        ({"a.csv": "de,en\na,broken\nline\n"}, "line 3: expected 2 cells and found 1"),
        ({"a.csv": 'de,en\n"a,b\nc,d\n'}, "line 2: not valid CSV"),
        ({"a.csv": "de,en\nKäse,cheese\n".encode("cp1252")}, "line 2: not UTF-8"),
        ({"a.csv": "de,en\n"}, "holds no sentences"),
        ({"a.csv": "de,en\na,\n"}, "No pair is left"),
        ({"a.csv": ""}, "is empty"),
        ({"a.tsv": "0.5\tA dog sleeps.\n0.7\tIt rains.\n"}, "numbers or ids"),
        ({"news.en-de.tsv": RAW_TSV}, "opposite direction"),
        ({"en-de.csv": "source,target\ndog,Hund\n"}, "as in --columns target source"),
        ({"en_de.jsonl": '{"src": "dog", "tgt": "Hund"}'}, "as in --columns tgt src"),
        ({"a.jsonl": '{"de": "a", "en": "b"}\n{"de": "a", "en": 3}'}, "line 2: expected text"),
        ({"a.jsonl": '{"de": "a", "en": "\\ud83d"}'}, "surrogate"),
        ({"a.jsonl": '{"de": "a", "fr": "b"}'}, "found 'de' and 'fr', but not"),
        ({"a.parquet": "de,en"}, "as Parquet"),
        ({"a.tmx": as_tmx(UNITS)[:-9]}, "as TMX"),
        ({"a.tmx": as_tmx([{"de": "a", "en-GB": "b", "en-US": "c"}])}, "several are 'en'"),
        ({"a.zip": "plain"}, "Cannot read"),
        ({"a.zip": as_zip({"a.fr": "x", "a.it": "y"})}, "holds 'a.fr' and 'a.it'"),
        ({"a.de": GERMAN, "a.en": "One line\n"}, "Unequal line counts"),
        ({"a.fr": GERMAN, "a.en": ENGLISH}, "neither de nor en"),
        ({"a.de": "1\tJa\n", "a.en": "1\tYes\n"}, "holds a tab"),
        ({"a.xlsx": "PK"}, "Save its sheet as CSV"),
    ],
)
def test_a_doubtful_input_is_refused_by_its_cause_and_leaves_no_folder(prepare, files, message):
    assert message in prepare(files).err


def test_it_cleans_and_cuts_by_linked_groups_and_says_so(prepare):
    chains = [(f"Satz {n // 2}", f"sentence {(n + 1) // 2} of {n // 4}") for n in range(400)]
    messy = [
        ("Satz  0\n", " sentence\xa00 of 0"),
        ("", "blank"),
        ("Ba\u0308r", "bear"),
        ("Bär", "bear"),
    ]
    files = {"a.csv": table([("de", "pt-BR"), *chains, *messy, *chains[:5]])}
    result = prepare(files, "--test-size", 20, pair="de-pt-BR")
    assert result.pairs == sorted([*chains, ("Bär", "bear")])
    sentences = [{text for pair in pairs for text in pair} for pairs in result.splits.values()]
    assert sum(map(len, sentences)) == len(set().union(*sentences))
    assert 16 < len(result.splits["test"]) <= 20 and 36 < len(result.splits["dev"]) <= 40
    for line in ("Read 409 rows", "Duplicates removed: 7.", "Removed for a blank side: 1."):
        assert line in result.out


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": table([("de", "en"), *PAIRS, ("lang", "long " * 6000)])},
        {"a.de": GERMAN + "lang\n", "a.en": ENGLISH + "long " * 6000},
    ],
)
def test_an_overlong_pair_is_removed_and_the_rest_is_kept(prepare, files):
    result = prepare(files)
    assert result.pairs == sorted(PAIRS)
    assert "Removed for passing the limit of 20,000 bytes: 1." in result.out


def test_mixed_apostrophes_are_kept_and_named(prepare):
    pairs = [*PAIRS, ("Es geht.", "It's fine."), ("Es regnet.", "It’s raining.")]
    result = prepare({"a.csv": table([("de", "en"), *pairs])})
    assert result.pairs == sorted(pairs)
    assert "1 references have a curly apostrophe" in result.err


def test_flags_settle_what_names_leave_open(prepare, tmp_path):
    german, english = write(tmp_path, {"z.txt": GERMAN, "a.txt": ENGLISH})
    (held_out,) = write(tmp_path, {"b.csv": "de,en\nEins.,One.\n"})
    result = prepare({}, "--target", english, "--source", german, "--test", held_out)
    assert result.splits["test"] == [("Eins.", "One.")]
    assert sorted(result.splits["train"] + result.splits["dev"]) == sorted(PAIRS)


def test_the_working_folder_states_a_direction_too(cli, tmp_path, monkeypatch):
    write(tmp_path, {"deu-eng/a.src": "Hund\n", "deu-eng/a.trg": "dog\n"})
    monkeypatch.chdir(tmp_path / "deu-eng")
    assert (
        "'dog' -> 'Hund'" in cli("prepare", "a.src", "a.trg", "--pair", "eng-deu", "--out", "o").out
    )


@pytest.mark.parametrize(
    "header",
    [
        *("en-US,de-DE", "English,German", "Englisch,Deutsch", "eng,ger", "tgt_en,src_de"),
        *("sentence_eng_Latn,sentence_deu_Latn", "translation.en,translation.de", "enText,deText"),
        *("English (United States),German (Germany)", "EN_XX,DE_DE", "Reference,Source"),
    ],
)
def test_a_header_may_spell_the_languages_in_any_usual_way(prepare, header):
    text = table([header.split(","), *(pair[::-1] for pair in PAIRS)])
    assert prepare({"a.csv": text}).pairs == sorted(PAIRS)


@pytest.mark.parametrize(
    ("header", "pair"),
    [
        ("id,en,indonesian", "en-id"),
        ("id,en,text", "en-id"),
        ("sentence_id,en,text", "en-id"),
        ("No.,en,text", "en-no"),
    ],
)
def test_a_running_number_is_no_language(prepare, header, pair):
    text = table([header.split(","), *((n, *each) for n, each in enumerate(PAIRS))])
    assert "--columns" in prepare({"a.csv": text}, pair=pair).err


def test_a_memory_may_spell_one_language_in_two_ways(prepare):
    pairs = [(f"Satz {n}", f"Line {n}") for n in range(100)]
    units = [{"de-DE" if n > 9 else "de": de, "en": en} for n, (de, en) in enumerate(pairs)]
    assert prepare({"a.tmx": as_tmx(units)}).pairs == sorted(pairs)


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('now<ph type="lb"/>Add', "now Add"),
        ("now<ph>&lt;br/&gt;</ph>Add", "now Add"),
        ('now<ph x="1"/>Add', "now Add"),
        ('un<bpt type="bold">&lt;b&gt;</bpt>do<ept>&lt;/b&gt;</ept>ne', "undone"),
        ("un<hi>do</hi>ne<ph/>.", "undone."),
    ],
)
def test_a_break_in_a_memory_parts_words_and_a_style_does_not(prepare, segment, text):
    assert prepare({"a.tmx": as_tmx([{"de": "a", "en": segment}])}).pairs == [("a", text)]


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#NAME?", "#WERT!", "\\N", "NULL"])
def test_a_missing_value_is_no_reference(prepare, cell):
    text = table([("de", "en"), *PAIRS, ("Das ist neu.", cell)])
    assert prepare({"a.csv": text}).pairs == sorted(PAIRS)


def test_kept_columns_stay_with_their_sources(prepare, tmp_path):
    records = [{"de": f"Satz {n}", "en": f"Line {n}", "Draft": [n], "x": 0} for n in range(30)]
    prepare({"a.jsonl": json_lines(records)}, "--keep", "draft")
    for name in ("train", "dev", "test"):
        corpus = load_task(tmp_path / "task", "de-en").split(name)
        assert corpus.columns == {"draft": [[int(each.split()[1])] for each in corpus.sources]}


def test_a_column_to_keep_must_exist(prepare):
    assert "further columns are 'id' and 'score'" in prepare(FORMS["csv"], "--keep", "draft").err


PARTS = {
    split: [(f"{split} Satz {n}", f"{split} line {n}") for n in range(20)]
    for split in ("train", "dev", "test")
}


def split_files(names):
    parts = zip(names.split(), PARTS.values(), strict=True)
    return {name: table([("de", "en"), *pairs]) for name, pairs in parts if name != "-"}


@pytest.mark.parametrize(
    "names",
    [
        "train/data.csv valid/data.csv test/data.csv",
        "Train/de-en/0000.csv Validation/de-en/0000.csv TEST/de-en/0000.csv",
        "trainset.csv devset.csv testset.csv",
        "myTrainData.csv myValData.csv myTestData.csv",
        "europarl.csv newsdev2018.csv newstest2019.csv",
        "train.tags.csv TED.dev2010.csv TED.tst2013.csv",
        "train-00000-of-00001.csv dev.csv devtest.csv",
        "train.csv eval.csv test.csv",
        "train.csv val.csv holdout.csv",
    ],
)
def test_splits_that_paths_state_are_kept(prepare, names):
    assert prepare(split_files(names)).splits == PARTS


@pytest.mark.parametrize("name", ["test/0000.csv", "testset.csv"])
def test_a_lone_test_set_is_not_cut_for_training(prepare, name):
    assert prepare(split_files(f"- - {name}")).splits == {"test": PARTS["test"]}


@pytest.mark.parametrize(
    "names",
    ["a.csv - b.csv", "train.csv - gold.csv", "train.csv - eval.csv", "- - train_test.csv"],
)
def test_unclear_splits_are_refused(prepare, names):
    assert "--train, --dev or --test" in prepare(split_files(names)).err


@pytest.mark.parametrize(
    ("column", "values"),
    [
        *(("split", "train dev test"), ("Set", "TRAIN Valid Test")),
        *(("use", "training eval testing"), ("part", "train_a dev_a test_in_domain")),
    ],
)
def test_splits_that_a_column_states_are_kept(prepare, column, values):
    parts = zip(values.split(), PARTS.values(), strict=True)
    rows = [(*pair, value) for value, pairs in parts for pair in pairs]
    assert prepare({"a.csv": table([("de", "en", column), *rows])}).splits == PARTS


@pytest.mark.parametrize(
    ("column", "values"),
    [("split", "0 1"), ("is_test", "no yes"), ("holdout", "0 1"), ("set", "tr te")],
)
def test_a_column_of_unclear_splits_is_refused(prepare, column, values):
    rows = [(*pair, value) for pair, value in zip(PAIRS, values.split() * 2, strict=True)]
    assert (
        "seems to state the splits" in prepare({"a.csv": table([("de", "en", column), *rows])}).err
    )


def test_a_given_test_set_stays_and_leaves_train(prepare):
    train = [("de", "en"), *PAIRS, ("Eins.", "One.")]
    test = [("de", "en"), ("EINS.", "A one."), ("Zwei.", "Two.")]
    result = prepare({"train.csv": table(train), "newstest2014.csv": table(test)})
    assert result.splits["test"] == test[1:]
    assert sorted(result.splits["train"] + result.splits["dev"]) == sorted(PAIRS)


def test_numbered_columns_are_further_references_however_many(prepare):
    rows = [("de", "ref1", "ref2"), *(("Ja.", f"Yes {n}.", f"Aye {n}.") for n in range(1000))]
    result = prepare({"a.csv": table(rows)}, "--dev-size", 0, "--test-size", 0)
    assert result.pairs == sorted(("Ja.", text) for row in rows[1:] for text in row[1:])


def test_a_folder_in_use_is_left_alone(cli, tmp_path):
    (path,) = write(tmp_path, FORMS["csv"])
    assert "not an empty folder" in cli("prepare", path, "--pair", "de-en", "--out", tmp_path).err
    assert list(tmp_path.iterdir()) == [path]


def test_parquet_without_pyarrow_gives_the_install_command(prepare, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'mtgym[parquet]'" in prepare(FORMS["parquet"]).err


def read_back(folder, files):
    """The pairs, and whether there was a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MtgymWarning)
        splits = read_splits(Inputs(write(folder, files), ("de", "en")), [])
    rows = [row for rows in splits.values() for row in rows]
    return [(row.source, each) for row in rows for each in row.references], bool(caught)


_TEXT = st.text("aß ,;|\t\n\"\\'<", max_size=6).map(lambda text: text.strip() or "x")
_TEXT_PAIRS = st.lists(st.tuples(_TEXT, _TEXT), min_size=1, max_size=4)


@settings(max_examples=200)
@given(_TEXT_PAIRS, st.sampled_from(",;|\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, pairs, separator, quoting):
    text = table([("de", "en"), *pairs], delimiter=separator, quoting=quoting)
    assume(not any(separator in cell and "\n" in cell for pair in pairs for cell in pair))
    try:
        assert read_back(tmp_path_factory.mktemp("csv"), {"a.csv": text}) == (pairs, False)
    except MtgymError as error:
        assert separator == "\t" and '"' in text, error


@given(st.lists(st.tuples(*[st.text('a ,"', min_size=1, max_size=4).filter(str.strip)] * 2)))
def test_quotation_marks_in_a_plain_tsv_stay_text(tmp_path_factory, pairs):
    pairs = [*pairs, ('Er sagt "ja".', "He agrees.")]
    text = "de\ten\n" + "".join(f"{de}\t{en}\n" for de, en in pairs)
    assert read_back(tmp_path_factory.mktemp("tsv"), {"a.tsv": text}) == (pairs, False)


@settings(max_examples=300)
@given(st.sampled_from(list(FORMS)), st.floats(0, 1), st.integers(0, 3), st.binary(max_size=2))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, form, place, removed, added
):
    (name, content), *others = FORMS[form].items()
    content = content if isinstance(content, bytes) else content.encode()
    at = int(place * len(content))
    files = {name: content[:at] + added + content[at + removed :], **dict(others)}
    try:
        pairs, _ = read_back(tmp_path_factory.mktemp("damaged"), files)
    except MtgymError:
        return
    assert all(isinstance(text, str) for pair in pairs for text in pair)
