"""Logs as spreadsheets, pandas and compressors write them."""

import bz2
import csv
import gzip
import lzma
import math

import pytest

from mtgym import MtgymError
from mtgym.data.feedback_log import read_log
from mtgym.training.runs.upgrade import upgraded_description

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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('source\ttranslation\trating\n"Ja, gut."\tFine.\t1\n', "may be text"),
        (f"{HEADER}Hund,dog,5\nKatze,hat,2\nTotal,,7\n", "line 4: .* total"),
        (f"{HEADER}Hund,#N/A,5\n", "line 2: the row has no translation"),
        (f'{HEADER}Hund,dog,"1,234"\n', "line 2: the rating must be"),
        ("source,target,prediction,score\na,b,c,1\n", "--columns translation=NAME"),
        ("source,translation,model_output,score\na,b,c,1\n", "--columns translation=NAME"),
        ("src,tgt,mt,score\na,b,c,1\n", "--columns translation=NAME"),
        ("source,target,gpt4,score\na,b,c,1\na,b,A dog.,1\n", "--columns translation=NAME"),
        ('{"source": "a", "target": "b", "output": "c", "score": 1}', "--columns translation=NAME"),
        ("source,mt,rating,score\na,b,1,2\n", "--columns rating=NAME"),
        ("source,mt,human_rating,score\na,b,1,2\n", "--columns rating=NAME"),
    ],
)
def test_what_a_log_leaves_open_is_refused(tmp_path, text, message):
    (tmp_path / "log").write_text(text)
    with pytest.raises(MtgymError, match=message):
        rows_of(tmp_path / "log")


@pytest.mark.parametrize("columns", ["translation=Prediction", "source,prediction,score"])
def test_columns_choose_among_rivals(tmp_path, columns):
    (tmp_path / "log").write_text("source\ttarget\tprediction\tscore\nHund\tdog\tcat\t0,5\n")
    assert [row[:3] for _, row in read_log(tmp_path / "log", columns)] == [("Hund", "cat", 0.5)]


def test_an_older_run_reads_its_table_as_it_did(tmp_path):
    (log := tmp_path / "log.csv").write_text(f"{HEADER} Hund , cafe\u0301 ,1\nTotal,,7\n", "utf-8")
    stored = {"settings": {"log": str(log)}, "method_settings": {}}
    columns = upgraded_description(stored, tmp_path / "last")["settings"]["columns"]
    rows = [row[:3] for _, row in read_log(log, columns)]
    assert rows == [(" Hund ", " cafe\u0301 ", 1), ("Total", "", 7)]


def test_a_spreadsheet_is_named_as_one(tmp_path):
    with pytest.raises(MtgymError, match="Save its sheet as CSV"):
        rows_of(tmp_path / "log.xlsx")


@pytest.mark.parametrize(
    "content",
    [
        b'source,translation,rating\n"a, b","say ""c""",1.5\nd,,-2\n',
        b'\xef\xbb\xbfMy log\r\n\r\nId;Score;SRC;MT\r\n7;1,5;a, b;"say ""c"""\r\n;;;\r\n8;-2;d;',
        b'source\ttranslation\treward\na, b\tsay "c"\t 1.5\nd\t\t-2\n',
        b'\n{"Source": "a, b", "translation": "say \\"c\\"", "rating": "1.5", "log_prob": null}\n'
        b'{"reward": -2, "hypothesis": "", "source": "d"}',
    ],
)
def test_each_way_to_save_a_log_gives_the_same_rows(content, tmp_path):
    (tmp_path / "log").write_bytes(content)
    (tmp_path / "log.gz").write_bytes(gzip.compress(content))
    for name in ("log", "log.gz"):
        rows = [row for _, row in read_log(tmp_path / name)]
        assert [row[:3] for row in rows] == [("a, b", 'say "c"', 1.5), ("d", "", -2)]
        assert all(math.isnan(row.log_prob) for row in rows)


GOOD = '{"source": "a", "translation": "b", "rating": 1}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + '"a\nb",c,1\nd,e,good\n', "line 4: the rating must be a finite number"),
        (HEADER + "a,b,nan\n", "line 2: the rating must be"),
        (HEADER + "a,b, c,1\n", "line 2: expected 3 cells and found 4"),
        (HEADER + 'a,"b,1\nc,d,2\n', "line 2: .*unexpected end of data"),
        (HEADER + "a,b\n", "line 2: the row has no rating"),
        ("source,translation,stars\na,b,1\n", "line 1: no column is called rating"),
        (GOOD + GOOD[:20], "line 2: not a JSON object"),
        (GOOD + GOOD.replace('"a"', '" "'), "line 2: the source is blank"),
        (GOOD.replace("}", ', "log_prob": 0.3}'), "line 1: log_prob is 0.3"),
        (GOOD.replace("}", ', "mtgym_log": 2}'), "line 1: .* format version 2"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(content, message, tmp_path):
    (tmp_path / "my.log").write_text(content)
    with pytest.raises(MtgymError, match=f"my.log, {message}"):
        list(read_log(tmp_path / "my.log"))
