"""Logs as spreadsheets, pandas and compressors write them."""

import bz2
import csv
import lzma

import pytest

from mtgym import MtgymWarning
from mtgym.data.feedback_log import read_log

HEADER = "source,translation,rating\n"


def rows_of(path):
    return [row[:3] for _, row in read_log(path)]


@pytest.mark.parametrize(("name", "library"), [("log.csv.xz", lzma), ("log.csv.bz2", bz2)])
def test_it_may_be_compressed_like_a_corpus(name, library, tmp_path):
    (tmp_path / name).write_bytes(library.compress(f"{HEADER}Hund,dog,2\n".encode()))
    assert rows_of(tmp_path / name) == [("Hund", "dog", 2)]


@pytest.mark.filterwarnings("error")
def test_what_a_csv_writer_wrote_with_tabs_is_read_back(tmp_path):
    rows = [('Er sagt "ja".', '"Yes"', 1), ("Nein.", "", 0)]
    with (tmp_path / "log.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("source", "translation", "rating"), *rows])
    assert rows_of(tmp_path / "log.tsv") == rows


def test_marks_that_may_be_text_are_kept_with_a_warning(tmp_path):
    (tmp_path / "log.tsv").write_text('source\ttranslation\trating\n"Ja, gut."\tFine.\t1\n')
    with pytest.warns(MtgymWarning, match="kept as text"):
        assert rows_of(tmp_path / "log.tsv") == [('"Ja, gut."', "Fine.", 1)]


def test_a_row_of_totals_gets_a_warning(tmp_path):
    (tmp_path / "log.csv").write_text(f"{HEADER}Hund,dog,5\nKatze,hat,2\nTotal,,7\n")
    with pytest.warns(MtgymWarning, match="line 4: .* total"):
        rows_of(tmp_path / "log.csv")
