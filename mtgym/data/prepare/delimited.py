"""Reading CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from mtgym.data.columns import heading, is_not_text, looks_like_header
from mtgym.data.prepare.choice import ASK_FOR_COLUMNS, Wanted, describe_choice
from mtgym.data.prepare.inputs import Found, Input
from mtgym.errors import MtgymError, require, warn

Row = tuple[int, list[str]]
"""The number of its first line, and its cells."""

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MOST_TITLES = 20
_QUOTED = re.compile(r'"([^"]|"")*"')
_BY_NUMBER = ", by name or, for a table without a header, by number as in --columns 1 2"


def read_delimited(file: Input, wanted: Wanted) -> Found:
    lines = file.lines()
    if lines and re.fullmatch('"?sep=."?', lines[0]):  # Excel's note of the separator
        lines[0] = ""
    if not any(map(str.strip, lines)):
        raise MtgymError(f"{file.name} is empty.")
    is_numbered = bool(wanted.columns) and all(map(str.isdecimal, wanted.columns or ()))
    header = None if is_numbered else _find_header(file.name, lines, wanted)
    if header:
        separator, start, chosen = header
        (_, names), *rows = _rows(file.name, [""] * start + lines[start:], separator, headed=True)
        wanted.require_direction(file, [names[index] for index in chosen])
        _require_regular(file.name, rows, _filled(names), len(names))
        titles = sum(bool(line.strip(f' "{separator}')) for line in lines[:start])
        how = describe_choice(names, chosen) + f"; skipped {titles} title lines" * bool(titles)
        rows = [row for row in rows if _headings(row[1]) != _headings(names)]  # joined files
    else:
        separator = _separator_without_header(file, lines)
        rows = _rows(file.name, lines, separator, headed=False)
        require(
            is_numbered or not file.is_reversed(wanted.languages),
            f"{file.name} has no header, and is named for the opposite direction. Say where the "
            "source is, as in --columns 2 1.",
        )
        rows, chosen = _without_header(file.name, rows, wanted, is_numbered)
        how = f"sources from column {chosen[0] + 1}, references from column {chosen[1] + 1}"
    pairs = [(cells[chosen[0]], cells[target]) for _, cells in rows for target in chosen[1:]]
    return Found(file, how, pairs)


def _find_header(name: str, lines: list[str], wanted: Wanted) -> tuple[str, int, list[int]] | None:
    """The separator, the line's index and the columns of the first line that names them."""
    filled = (index for index, line in enumerate(lines) if line.strip(' ",;\t|'))
    for index in islice(filled, _MOST_TITLES + 1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                (cells,) = csv.reader([lines[index]], delimiter=separator, skipinitialspace=True)
                if chosen := wanted.find(name, cells):
                    return separator, index, chosen
    return None


def _separator_without_header(file: Input, lines: list[str]) -> str:
    """The one that gives every row the same number of cells."""
    if file.plain_name.suffix != ".csv":
        return "\t"
    regular = []
    for separator in _SEPARATORS:
        with suppress(MtgymError):
            widths = {len(cells) for _, cells in _quoted_rows(file.name, lines, separator)}
            regular += [separator] * (len(widths) == 1 and widths != {1})
    require(
        len(regular) < 2,
        f"{file.name} could be separated by {' or '.join(map(_SEPARATORS.__getitem__, regular))}. "
        "Give it a header that names the columns.",
    )
    first = next(line for line in lines if line.strip())
    return regular[0] if regular else max(_SEPARATORS, key=first.count)


def _without_header(
    name: str, rows: list[Row], wanted: Wanted, is_numbered: bool
) -> tuple[list[Row], list[int]]:
    """The rows and the two columns to read. More than two are never chosen from by guessing."""
    require(bool(rows), f"{name} is empty.")
    first = next((cells for _, cells in rows if _filled(cells) > 1), rows[0][1])
    width = Counter(_filled(cells) for _, cells in rows).most_common(1)[0][0]
    if not is_numbered and (wanted.columns or width != 2):
        raise wanted.missing(name, first, _BY_NUMBER)
    chosen = [int(column) - 1 for column in wanted.columns or ("1", "2")]
    width = max(_filled(cells) for _, cells in rows) if is_numbered else width
    require(
        all(0 <= column < width for column in chosen),
        f"{name} has no such columns. Its own are numbered from 1 to {width}.",
    )
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    _require_regular(name, rows, max(min(width, usual), max(chosen) + 1), usual)
    table = [[cells[column] for column in chosen] for _, cells in rows]
    if is_numbered and Wanted(wanted.languages).find(name, table[0]) == [0, 1]:
        return rows[1:], chosen
    if looks_like_header(table):
        if not is_numbered:
            raise wanted.missing(name, first, _BY_NUMBER)
        warn(
            f"{name}: the first row is read as a pair. If it is a header, give --columns its names."
        )
    require(
        is_numbered or not any(map(is_not_text, zip(*table, strict=True))),
        f"{name}: a column holds numbers or ids, and not sentences. {ASK_FOR_COLUMNS}{_BY_NUMBER}.",
    )
    return rows, chosen


def _rows(name: str, lines: list[str], separator: str, *, headed: bool) -> list[Row]:
    """TSV comes both with a spreadsheet's quoting and without any, so its cells must tell."""
    if separator != "\t":
        return _quoted_rows(name, lines, separator)
    plain = [(n, line.split("\t")) for n, line in enumerate(lines, 1) if line.strip()]
    if len({len(cells) for _, cells in plain}) > 1:  # as when a quoted cell holds a line break
        with suppress(MtgymError):
            quoted = _quoted_rows(name, lines, separator)
            if len({len(cells) for _, cells in quoted}) == 1:
                return quoted
    marked = [(n, cell) for n, cells in plain for cell in cells if '"' in cell]
    if not marked or not all(_QUOTED.fullmatch(cell) for _, cell in marked):
        return plain
    if (
        (headed and marked[0][0] == plain[0][0])
        or any('"' in cell[1:-1] for _, cell in marked)
        or len(marked) == sum(bool(cell) for _, cells in plain for cell in cells)
    ):
        return _quoted_rows(name, lines, separator)
    warn(
        f"{name}, line {marked[0][0]}: the quotation marks around a cell are kept as text. "
        "If a spreadsheet added them, save the table as CSV."
    )
    return plain


def _quoted_rows(name: str, lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )

    def numbered() -> Iterator[Row]:
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise MtgymError(
                f"{name}, line {start}: not valid CSV ({error}). A cell with a quotation mark "
                'must be quoted, with the mark doubled: "He said ""yes""."'
            ) from None

    return [row for row in numbered() if _filled(row[1])]


def _require_regular(name: str, rows: list[Row], named: int, padded: int) -> None:
    """A row of another width has shifted cells. Spreadsheets pad all rows alike."""
    usual = Counter(len(cells) for _, cells in rows).most_common(1)
    for number, cells in rows:
        if _filled(cells) > named or not named <= len(cells) <= max(padded, usual[0][0]):
            raise MtgymError(
                f"{name}, line {number}: expected {named} cells and found {len(cells)}. A cell "
                "that holds the separator or a line break must be in quotation marks."
            )


def _filled(cells: list[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _headings(cells: list[str]) -> list[str]:
    return [heading(cell) for cell in cells[: _filled(cells)]]
