"""Reading a split from one table: the source, then its references, separated by tabs."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mtgym.data.columns import Headings, are_alike, heading, is_not_text, looks_like_header
from mtgym.data.corpus import Corpus, Languages
from mtgym.data.lines import present_references, read_lines, warn_if_decomposed
from mtgym.errors import MtgymError, require, warn

_MOST_TITLES = 3
_REMEDY = "name the columns in a header, or choose two with `mtgym prepare --columns`."
_QUOTED = re.compile(r'".*"".*"')


class _Row(NamedTuple):
    number: int
    cells: list[str]


def read_tsv(path: Path, languages: Languages | None, *, is_reversed: bool = False) -> Corpus:
    """`is_reversed` says that the file's name has the opposite direction."""
    lines = read_lines(path)
    warn_if_decomposed(str(path), lines)
    rows = [_Row(n, line.split("\t")) for n, line in enumerate(lines, 1) if line.strip()]
    headings = Headings(languages)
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
    require(
        not is_reversed or (header is not None and headings.name_a_language(_names(header))),
        f"{path} is named for the opposite direction, and its first column would be read as the "
        "source. Rename it, head its columns with their languages' codes, or choose two with "
        "`mtgym prepare --columns`.",
    )
    if rows:
        if header is None:
            _check_unnamed_columns(path, rows)
            _warn_about_first_row(path, rows)
        _warn_about_rows(path, rows, header, headings)
    return Corpus(
        [cells[0] for _, cells in rows],
        [present_references(cells[1:]) for _, cells in rows],
        str(path),
    )


def _names(row: _Row) -> list[str]:
    """The cells as headings, up to the last that is filled."""
    names = [heading(cell) for cell in row.cells]
    while names and not names[-1]:
        del names[-1]
    return names


def _is_header(path: Path, row: _Row, headings: Headings) -> bool:
    """A header that names other columns than a source and then references is refused."""
    names = _names(row)
    if not (any(map(headings.is_source, names)) and any(map(headings.is_reference, names))):
        return False
    require(
        bool(headings.is_source(names[0])) and all(map(headings.is_reference, names[1:])),
        f"{path}: the header names the columns {', '.join(map(repr, names))}. The first "
        "column must be the source, and every other a reference. `mtgym prepare` converts it.",
    )
    if "translation" in names and any(name.startswith("ref") for name in names):
        warn(
            f"{path}: the column 'translation' is read as a reference. If a system wrote it, "
            "remove it."
        )
    require(
        not row.cells[0].startswith('"'),
        f"{path}: its cells are quoted, but TSV is read without quoting. Save it without.",
    )
    return True


def _check_unnamed_columns(path: Path, rows: list[_Row]) -> None:
    """Scores, ids and labels must not pass for sentences. What is surely no text is refused."""
    columns = [
        [cells[index] if index < len(cells) else "" for _, cells in rows]
        for index in range(_usual_width(rows))
    ]
    is_numbered = all(re.fullmatch(r"\s*\d*", cell) for cell in columns[0])
    if is_numbered and columns[2:] and all(_may_agree(columns[1], each) for each in columns[2:]):
        warn(
            f"{path}: the first column is read as the source, but holds only numbers or blanks. "
            "If it is an index, remove it."
        )
        return
    no_text = [index for index, column in enumerate(columns) if is_not_text(column)]
    if 0 < len(no_text) < len(columns):
        index = no_text[0]
        example = next(cell for cell in reversed(columns[index]) if cell.strip())
        doubt = (
            f"{path}: column {index + 1} holds numbers or ids, such as {example[:40]!r}, and has "
            f"no header. Remove it, {_REMEDY}"
        )
        require(not columns[2:], doubt)
        warn(doubt)  # two columns may well spell out numbers
        return
    for index, column in enumerate(columns[2:], 2):
        if not are_alike(columns[1], column):
            warn(
                f"{path}: column 1 is read as the source and all others as references, but column "
                f"{index + 1} has little in common with column 2. If one holds labels, ids or "
                f"another language, remove it, {_REMEDY}"
            )
            return


def _may_agree(first: list[str], second: list[str]) -> bool:
    """Whether two columns could be references of the same sources. Single words tell nothing."""
    return are_alike(first, second) or not any(" " in cell.strip() for cell in (*first, *second))


def _warn_about_first_row(path: Path, rows: list[_Row]) -> None:
    row = rows[0]
    names = _names(row)
    if len(names) < 2:
        warn(
            f"{path}, line {row.number}: the first row is read as a sentence with no reference. "
            "If it is a title, remove it."
        )
    elif looks_like_header([cells for _, cells in rows]):
        warn(
            f"{path}: the first row is read as a sentence pair. If it is a header, remove it, "
            "or write the two codes of --pair in it."
        )


def _usual_width(rows: list[_Row]) -> int:
    """The commonest, and the narrowest of equals."""
    widths = Counter(max(len(_names(row)), 2) for row in rows)
    return max(sorted(widths), key=widths.__getitem__)


def _warn_about_rows(path: Path, rows: list[_Row], header: _Row | None, headings: Headings) -> None:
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
            if headings.is_source(heading(cells[0])) and headings.is_reference(heading(cells[1]))
        ),
        f"more than the table's {width} columns. A tab inside a sentence cuts it in two; if these "
        "are further references, name their columns in a header.": (
            n for n, cells in rows if any(map(str.strip, cells[width:]))
        ),
    }
    for doubt, numbers in suspects.items():
        if number := next(numbers, None):
            warn(f"{path}, line {number}: {doubt}")
