"""In a task's TSV, no score, id, label or header passes for a sentence in silence."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError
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
def test_a_column_of_other_text_is_refused(tmp_path, cells, position):
    rows = [[*r[:position], cell, *r[position:]] for cell, r in zip(cells, PAIRS, strict=True)]
    with pytest.raises(MtgymError, match="little in common"):
        read(tmp_path, rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "header",
    [
        *("source_text target_text", "sourceText targetText", "src_sentence tgt_sentence"),
        *("text_de text_en", "source(de) target(en)", "#source reference_1", "sources targets"),
        *("deu eng", "de-DE en-US", "German English"),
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
        "0 1",
        "原文 译文",
    ],
)
def test_any_other_header_is_refused(tmp_path, header):
    with pytest.raises(MtgymError, match="may be a header"):
        read(tmp_path, [header.split(), *PAIRS])


@pytest.mark.parametrize(
    "header",
    ["de en mt", "de en en_hyp", "source reference translation", "src tgt ref", "de en label"],
)
def test_a_column_that_is_not_headed_as_a_reference_is_refused(tmp_path, header):
    with pytest.raises(MtgymError, match="prepare --columns"):
        read(tmp_path, [header.split(), *([*row, row[1]] for row in PAIRS)])


@pytest.mark.parametrize("header", ["de en en", "de en ref2", "src ref_A ref_B", "de en1 en2"])
def test_columns_that_are_headed_as_references_are_read(tmp_path, header):
    corpus = read(tmp_path, [header.split(), *([*row, "Other."] for row in PAIRS)])
    assert corpus.references == [(row[1], "Other.") for row in PAIRS]


def test_a_short_first_pair_is_no_header(tmp_path):
    assert len(read(tmp_path, [["Guten Morgen", "Good morning"], *PAIRS])) == 4


def test_without_a_pair_no_direction_is_the_wrong_one(tmp_path):
    (tmp_path / "de-en").mkdir()
    (tmp_path / "de-en/dev.tsv").write_text("\t".join(PAIRS[0]), "utf-8")
    assert load_task(tmp_path / "de-en").split("dev").sources == [PAIRS[0][0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pair", ["es-en", "en-es"])
def test_real_sentences_and_second_references_raise_no_doubt(tmp_path, pair):
    dev = load_task("tatoeba", pair).split("dev")
    rows = [[source, *each[:2]] for source, each in zip(dev.sources, dev.references, strict=True)]
    for kept in ([row[:2] for row in rows], [row for row in rows if len(row) == 3]):
        assert read(tmp_path, kept).references == [tuple(row[1:]) for row in kept]


_CELLS = st.sampled_from(["ref 2", "", " ", "7", 'a "b"', "Ja."]) | st.text(
    "aé ,0\u2028", max_size=6
)


@given(st.lists(st.lists(_CELLS, min_size=1, max_size=4), max_size=6))
def test_a_table_without_a_header_is_refused_or_read_cell_for_cell(tmp_path_factory, rows):
    try:
        corpus = read(tmp_path_factory.mktemp("table"), rows)
    except MtgymError:
        return
    kept = [row for row in rows if "".join(row).strip()]
    assert corpus.sources == [row[0] for row in kept]
    assert corpus.references == [tuple(filter(str.strip, row[1:])) or ("",) for row in kept]
