"""In a task's TSV, no score, id, label or header passes for a sentence in silence."""

import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.data import load_task

PAIRS = [
    ["Ein Hund schläft.", "A dog sleeps."],
    ["Zwei Kinder spielen im Park.", "Two children play in the park."],
    ["Es regnet seit 1999.", "It has rained since 1999."],
]


def read(folder, rows):
    (folder / "dev.tsv").write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    return load_task(folder, "de-en").split("dev")


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    "form",
    [
        *("{}", "0.9{}0", "-1,{}", "{}e-05", "8{}%"),
        *("doc_{}", "3f{}a", "2024-01-0{}", "http://a.org/{}"),
    ],
)
def test_a_column_of_scores_or_ids_is_refused(tmp_path, form, position):
    rows = [[*row[:position], form.format(n), *row[position:]] for n, row in enumerate(PAIRS)]
    with pytest.raises(MtgymError, match=f"column {position + 1} holds numbers or ids"):
        read(tmp_path, rows)


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(
    "cells",
    [
        ["news", "news", "subtitles"],
        ["CC-BY 2.0 (France) Attribution: tatoeba.org #1 (CK)"] * 3,
        ["Un chien dort.", "Deux enfants jouent au jardin.", "Il pleut depuis 1999."],
    ],
)
def test_a_column_of_other_text_is_named(tmp_path, cells, position):
    rows = [[*r[:position], cell, *r[position:]] for cell, r in zip(cells, PAIRS, strict=True)]
    with pytest.warns(MtgymWarning, match="little in common"):
        read(tmp_path, rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "header",
    [
        *("source_text target_text", "sourceText targetText", "src_sentence tgt_sentence"),
        *("text_de text_en", "source(de) target(en)", "#source reference_1", "sources targets"),
    ],
)
def test_a_header_that_names_the_sides_is_skipped(tmp_path, header):
    assert read(tmp_path, [header.split(), *PAIRS]).sources == [row[0] for row in PAIRS]


@pytest.mark.parametrize(
    "header",
    [
        "Quelle Ziel",
        "input output",
        "sentence1 sentence2",
        "deu eng",
        "de-DE en-US",
        "0 1",
        "原文 译文",
    ],
)
def test_any_other_header_is_named(tmp_path, header):
    with pytest.warns(MtgymWarning, match="If it is a header"):
        read(tmp_path, [header.split(), *PAIRS])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pair", ["es-en", "en-es"])
def test_real_sentences_and_second_references_raise_no_doubt(tmp_path, pair):
    dev = load_task("tatoeba", pair).split("dev")
    rows = [[source, *each[:2]] for source, each in zip(dev.sources, dev.references, strict=True)]
    for kept in ([row[:2] for row in rows], [row for row in rows if len(row) == 3]):
        assert read(tmp_path, kept).references == [tuple(row[1:]) for row in kept]


_CELLS = st.sampled_from(["de", "en", "source", "ref 2", "", " ", "7", '"a"', "Ja."]) | st.text(
    'aé "\r\ufeff\u2028,0', max_size=6
)


@given(st.lists(st.lists(_CELLS, min_size=1, max_size=4), max_size=6))
def test_any_table_is_refused_or_read_as_its_last_rows(tmp_path_factory, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MtgymWarning)
        try:
            corpus = read(tmp_path_factory.mktemp("table"), rows)
        except MtgymError:
            return
    lines = ["\t".join(row).rstrip("\r").removeprefix("\ufeff") for row in rows]
    kept = [line.split("\t") for line in lines if line.strip()][-len(corpus) :]
    assert corpus.sources == [row[0] for row in kept]
    assert corpus.references == [tuple(filter(str.strip, row[1:])) or ("",) for row in kept]
