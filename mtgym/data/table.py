"""The reader of tables: CSV, TSV, JSON Lines, JSON and Parquet, for corpora and for logs."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from mtgym.data.lines import File
from mtgym.errors import MtgymError, blaming, require

Records = Iterator[tuple[int, dict[str, Any]]]
"""Each row's number, and its values by their columns' names."""

TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet")
MISSING = re.compile(r"\s*(#(N/A|NV|NAME\?|DIV/0!|[A-Z]{3,6}!)|Err:5\d\d|\\N)\s*")
"""What spreadsheets and databases write in place of a value."""

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MOST_TITLES = 20
_QUOTED = re.compile(r'"([^"]|"")*"')
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


class Table:
    """The records of a file. Those of CSV and JSON Lines are streamed.

    A table without a header has the columns `1`, `2` and so on. A short row lacks the last names,
    and a spreadsheet's error, such as `#N/A`, is None.

    Args:
        rate_header: How well some cells fit as the header. 0 or False says that they do not.
    """

    def __init__(self, file: File, rate_header: Callable[[list[str]], int] = len) -> None:
        refuse_spreadsheet(file)
        self.file = file
        self.header: list[str] = []
        """The names in the header. JSON and Parquet have none."""
        self.header_line = 0
        self.separator = ""
        """The character between cells. JSON and Parquet have none."""
        self._unit, self._is_spaced = "record", True
        if file.ending == ".parquet":
            return
        with file.open() as stream:
            start = stream.read(1024).decode("utf-8-sig", "ignore").lstrip()
        is_json = _JSON.match(start) or "json" in file.ending
        self._unit = "record" if is_json and start.startswith("[") else "line"
        if not is_json:
            self._find_header(rate_header)

    def place(self, number: int) -> str:
        return f"{self.file.name}, {self._unit} {number}"

    def __iter__(self) -> Records:
        if self.separator:
            yield from self._delimited()
            return
        for number, record in self._parquet() if self.file.ending == ".parquet" else self._json():
            if not isinstance(record, dict):
                raise MtgymError(f"{self.place(number)}: not a JSON object.")
            yield number, record

    def _parquet(self) -> Records:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError as error:
            raise MtgymError("Parquet needs pyarrow: pip install 'mtgym[parquet]'") from error
        failure = f"Cannot read {self.file.name} as Parquet"
        with self.file.open() as stream, blaming(failure, ArrowException, ValueError):
            return enumerate(parquet.ParquetFile(stream).read(use_threads=False).to_pylist(), 1)

    def _json(self) -> Records:
        if self._unit == "record":
            with self.file.open() as stream:
                return enumerate(_parsed(self.file.name, stream.read()), 1)
        lines = enumerate(self.file.lines(), 1)
        return ((n, _parsed(self.place(n), line)) for n, line in lines if line.strip())

    def _find_header(self, rate: Callable[[list[str]], int]) -> None:
        """Take the line and the separator that fit best. Only titles may stand above."""
        filled = (each for each in enumerate(self.file.lines(), 1) if each[1].strip(' ",;\t|'))
        top, best = list(islice(filled, _MOST_TITLES + 1)), 0
        for number, line in top:
            for separator in "\t" if "\t" in line.strip() else _SEPARATORS:
                with suppress(csv.Error):
                    (cells,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
                    if (fit := rate(cells)) > best:
                        best, self.header_line, self.separator = fit, number, separator
                        self.header = [cell.strip() for cell in cells]
                        self._is_spaced = f"{separator} " in line
        if not best:
            self.separator = self._even_separator() if self.file.ending == ".csv" else "\t"
        for number, line in top:
            if number < self.header_line and not line.startswith("#"):
                require(
                    _width(re.split(f"[{self.separator}](?! )", line)) < _width(self.header),
                    f"{self.place(number)}: a full row stands above the header in line "
                    f"{self.header_line}. Remove it if it is a title, or move the header up.",
                )

    def _even_separator(self) -> str:
        """Return the separator that gives every row the same number of cells."""
        even = []
        for separator in _SEPARATORS:
            with suppress(MtgymError):
                widths = {len(cells) for _, cells in self._quoted_rows(separator)}
                even += [separator] * (len(widths) == 1 and widths != {1})
        require(
            len(even) < 2,
            f"{self.file.name} could be separated by {' or '.join(_SEPARATORS[s] for s in even)}. "
            "Give it a header that names the columns.",
        )
        return even[0] if even else max(_SEPARATORS, key=next(self.file.lines(), "").count)

    def _delimited(self) -> Records:
        names: list[str] = []
        for name in self.header[: _width(self.header)]:
            while name in names:  # a repeated name must stay a column of its own
                name += " "
            names.append(name)
        repeated = [name.strip().lower() for name in names]
        has_tabs, first = self.separator == "\t", 0
        for number, cells in self._tab_rows() if has_tabs else self._quoted_rows(self.separator):
            if names and [cell.strip().lower() for cell in cells[: len(names)]] == repeated:
                continue  # joined files repeat the header
            first = first or len(cells)
            # Spreadsheets pad all rows alike, so one longer row has a separator inside a sentence.
            is_longer = not has_tabs and len(cells) > max(first, len(self.header))
            if names and (is_longer or (len(cells) > len(names) and _width(cells) > len(names))):
                raise self.uneven(number, len(cells), len(names))
            values = [None if MISSING.fullmatch(cell) else cell for cell in cells]
            keys = names or map(str, range(1, len(cells) + 1))
            yield number, dict(zip(keys, values, strict=False))

    def uneven(self, number: int, found: int, expected: int) -> MtgymError:
        return MtgymError(
            f"{self.place(number)}: expected {expected} cells and found {found}, separated by "
            f"{_SEPARATORS[self.separator]}. A cell that holds the separator or a line break must "
            "be in quotation marks."
        )

    def _tab_rows(self) -> Iterable[tuple[int, list[str]]]:
        """Read TSV, with a spreadsheet's quoting if the cells show it, and else as plain text."""
        lines = islice(enumerate(self.file.lines(), 1), self.header_line, None)
        plain = [(number, line.split("\t")) for number, line in lines if line.strip()]
        marked = [(number, cell) for number, cells in plain for cell in cells if '"' in cell]
        if not marked:
            return plain
        if not all(_QUOTED.fullmatch(cell) for _, cell in marked):
            if len({len(cells) for _, cells in plain} | {len(self.header)} - {0}) > 1:
                with suppress(MtgymError):  # a quoted cell may hold a line break or a tab
                    quoted = list(self._quoted_rows("\t"))
                    if len({len(cells) for _, cells in quoted}) == 1:
                        return quoted
            return plain
        bare = "".join(cell for _, cells in plain for cell in cells if '"' not in cell)
        if not any(map(str.isalpha, bare)) or any('"' in cell[1:-1] for _, cell in marked):
            return self._quoted_rows("\t")
        require(
            "," in bare or not all("," in cell for _, cell in marked),  # Excel quotes just these
            f"{self.place(marked[0][0])}: the quotation marks around a cell may be text, or a "
            "spreadsheet's quoting. Save the table as CSV or JSON Lines.",
        )
        return plain

    def _quoted_rows(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        lines = (line + "\n" for line in islice(self.file.lines(), self.header_line, None))
        reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=self._is_spaced, strict=True
        )
        # In prose, a line has no tab, and a space follows a comma.
        row, most = (r"\t", 0) if separator == "\t" else (rf"\n.*[{separator}][^\s\d]", 1)
        number = self.header_line + 1
        try:
            for cells in reader:
                spans_lines = self.header_line + reader.line_num > number
                if spans_lines and any(len(re.findall(row, c)) > most for c in cells if "\n" in c):
                    raise csv.Error("a quotation runs on over other rows")
                if "".join(cells).strip():
                    yield number, cells
                number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise MtgymError(
                f"{self.place(number)}: not valid CSV ({error}). A cell with a quotation mark "
                'must be quoted, with the mark doubled: "He said ""yes""."'
            ) from None


def refuse_spreadsheet(file: File) -> None:
    require(
        file.ending not in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
        f"{file.name} is a spreadsheet, which mtgym does not read. Save its sheet as CSV (UTF-8).",
    )


def as_text(value: Any) -> str:
    """Return a value as text, which is empty if the value is missing."""
    if value is None or value != value:  # pandas writes a missing cell as NaN
        return ""
    if not isinstance(value, str):
        raise MtgymError(f"expected text, not {value!r:.40}.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise MtgymError("holds half of a surrogate pair, which is not text.") from None
    return value


def listed(names: Iterable[str]) -> str:
    shown = [repr(name.strip()[:40]) for name in names]
    shown[12:] = ["more"] * (len(shown) > 12)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "nothing"


def _parsed(place: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MtgymError(
            f"{place}: not a JSON object ({error}). Expected one on each line, or one array."
        ) from None


def _width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)
