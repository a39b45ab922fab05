"""Reading a split from one table: the source, then its references, separated by tabs."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mtgym.data.corpus import Corpus, Languages
from mtgym.data.lines import present_references, read_lines, warn_if_decomposed
from mtgym.errors import MtgymError, require, warn

_SOURCE_HEADING = "source|src"
_REFERENCE_HEADING = "target|tgt|trg|reference|ref|translation"
_LANGUAGE = "[a-z]{2}|[a-z]+(ish|ese|ian)|arabic|czech|deutsch|dutch|french|german|hindi|korean"
_MOST_TITLES = 3
_QUOTED = re.compile(r'".*"".*"')


class _Row(NamedTuple):
    number: int
    cells: list[str]


class _Headings:
    """What the columns of this pair may be called."""

    def __init__(self, languages: Languages | None) -> None:
        source, target = map(re.escape, languages) if languages else ("source", "target")
        self.is_source = re.compile(f"{source}|{_SOURCE_HEADING}").fullmatch
        self.is_reference = re.compile(rf"({target}|{_REFERENCE_HEADING})[ _.]?\d*").fullmatch


def read_tsv(path: Path, languages: Languages | None) -> Corpus:
    lines = read_lines(path)
    warn_if_decomposed(str(path), lines)
    rows = [_Row(n, line.split("\t")) for n, line in enumerate(lines, 1) if line.strip()]
    headings = _Headings(languages)
    # A spreadsheet saves a title as one cell, with or without tabs after it.
    top = next((i for i, row in enumerate(rows) if sum(map(bool, _names(row))) > 1), None)
    header = None
    if top is not None and _is_header(path, rows[top], headings):
        if top > _MOST_TITLES:
            warn(f"{path}: the {top:,} rows above the header are skipped as titles.")
        header, rows = rows[top], rows[top + 1 :]
    for number, cells in rows:
        if len(cells) < 2:
            raise MtgymError(
                f"{path}, line {number}: no tab. Expected the source, a tab, then the reference."
            )
    if rows:
        if header is None:
            _warn_about_first_row(path, rows[0])
        _warn_about_rows(path, rows, header, headings)
    return Corpus(
        [cells[0] for _, cells in rows],
        [present_references(cells[1:]) for _, cells in rows],
        str(path),
    )


def _name(cell: str) -> str:
    return cell.strip().strip('"').lower()


def _names(row: _Row) -> list[str]:
    """The cells as headings, up to the last that is filled."""
    names = [_name(cell) for cell in row.cells]
    while names and not names[-1]:
        del names[-1]
    return names


def _is_header(path: Path, row: _Row, headings: _Headings) -> bool:
    """A header that names other columns than a source and then references is refused."""
    names = _names(row)
    if not (any(map(headings.is_source, names)) and any(map(headings.is_reference, names))):
        return False
    require(
        bool(headings.is_source(names[0])) and all(map(headings.is_reference, names[1:])),
        f"{path}: the header names the columns {', '.join(map(repr, names))}. The first "
        "column must be the source, and every other a reference.",
    )
    require(
        not row.cells[0].startswith('"'),
        f"{path}: its cells are quoted, but TSV is read without quoting. Save it without.",
    )
    return True


def _warn_about_first_row(path: Path, row: _Row) -> None:
    names = _names(row)
    if len(names) < 2:
        warn(
            f"{path}, line {row.number}: the first row is read as a sentence with no reference. "
            "If it is a title, remove it."
        )
    elif all(re.fullmatch(_LANGUAGE, name) for name in names[:2]):
        warn(
            f"{path}: the first row is read as a sentence pair. If it is a header, remove it, "
            "or write the two codes of --pair in it."
        )


def _usual_width(rows: list[_Row]) -> int:
    """The commonest, and the narrowest of equals."""
    widths = Counter(max(len(_names(row)), 2) for row in rows)
    return max(sorted(widths), key=widths.__getitem__)


def _warn_about_rows(
    path: Path, rows: list[_Row], header: _Row | None, headings: _Headings
) -> None:
    """Each of these rows could be meant as it stands, so none is refused or changed."""
    width = len(_names(header)) if header else _usual_width(rows)
    all_quoted = all(cell[:1] == cell[-1:] == '"' for _, cells in rows for cell in cells if cell)
    suspects = {
        "a cell looks quoted by a spreadsheet. TSV is read without quoting, so its quotation "
        "marks count as text.": (
            n for n, cells in rows if all_quoted or any(map(_QUOTED.fullmatch, cells))
        ),
        "this row looks like a header, but is read as a sentence pair. A header belongs at the "
        "top, below nothing but titles of one cell.": (
            n
            for n, cells in rows
            if headings.is_source(_name(cells[0])) and headings.is_reference(_name(cells[1]))
        ),
        f"more than the table's {width} columns. A tab inside a sentence cuts it in two; if these "
        "are further references, name their columns in a header.": (
            n for n, cells in rows if any(map(str.strip, cells[width:]))
        ),
    }
    for doubt, numbers in suspects.items():
        if number := next(numbers, None):
            warn(f"{path}, line {number}: {doubt}")
    if width > 2 and not header and all(re.fullmatch(r"\s*\d*", cells[0]) for _, cells in rows):
        warn(
            f"{path}: the first column is read as the source, but holds only numbers or blanks. "
            "If it is an index, remove it."
        )
