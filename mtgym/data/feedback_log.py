"""A log of rated translations, as JSON Lines or CSV. It is streamed, so it may be large."""

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from mtgym.data.lines import iterate_lines, reading
from mtgym.errors import MtgymError, require, warn
from mtgym.files import check_format

FORMAT_VERSION = 1

_NAMES = {
    "source": ("source", "src", "original"),
    "translation": ("translation", "hypothesis", "mt", "output", "target"),
    "rating": ("rating", "reward", "score"),
    "log_prob": ("log_prob", "logprob", "log_probability", "logp"),
    "tokens": ("tokens",),
    "format": ("mtgym_log",),
}
"""What each column may be called. Where a file has several of its names, the first counts."""
_NEEDED = ("source", "translation", "rating")
_LINES_ABOVE_HEADER = 10
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')


class LogRow(NamedTuple):
    source: str
    translation: str
    rating: float
    log_prob: float = math.nan
    """The natural logarithm of the translation's probability under its sampler, or NaN."""
    tokens: list[int] | None = None
    """The actions that were sampled. Several sequences of actions can spell one text."""

    def to_json(self) -> str:
        record = {"mtgym_log": FORMAT_VERSION, **self._asdict()}
        return json.dumps(record, ensure_ascii=False)


def log_columns(path: Path, columns: str | None = None) -> str:
    """Return the columns that `read_log` takes, written as `columns` would choose them."""
    return columns or "source=source,translation=translation,rating=rating"


def read_log(path: Path, columns: str | None = None) -> Iterator[tuple[int, LogRow]]:
    """Each row after its line number. A file that starts with { is JSON Lines, any other CSV."""
    with reading(str(path), lambda: path.open("rb")) as stream:
        lines = iterate_lines(stream, str(path))
        top = list(islice(lines, _LINES_ABOVE_HEADER + 1))
        start = "".join(top).lstrip()[:1]
        require(bool(start), f"{path} holds no rows.")
        require(start != "[", f"{path} is a JSON list. Write one object on each line.")
        read = _json_records if start == "{" else _table_records
        highest, ends_in_total = -math.inf, False
        for number, record in read(path, top, lines):
            try:
                row = _row(path, record)
            except MtgymError as error:
                raise MtgymError(f"{path}, line {number}: {error}") from None
            ends_in_total = not row.translation.strip() and row.rating > highest > -math.inf
            highest = max(highest, row.rating)
            yield number, row
    if ends_in_total and read is _table_records:
        warn(
            f"{path}, line {number}: the last row has no translation, yet the highest rating. "
            "If it is a spreadsheet's total, remove it."
        )


_Records = Iterator[tuple[int, dict[str, Any]]]


def _json_records(path: Path, top: list[str], rest: Iterator[str]) -> _Records:
    keys: list[str] = []
    columns: dict[str, int] = {}
    for number, line in enumerate(chain(top, rest), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise MtgymError(f"{path}, line {number}: not a JSON object on one line.")
        if list(record) != keys:
            keys, columns = list(record), _columns(list(record))
        yield number, {name: record[keys[place]] for name, place in columns.items()}


def _table_records(path: Path, top: list[str], rest: Iterator[str]) -> _Records:
    skipped, delimiter, header = _find_header(path, top)
    columns = _columns(header)
    for place in columns.values():
        twice = [_plain(name) for name in header].count(_plain(header[place])) > 1
        require(not twice, f"{path}, line {skipped}: two columns are called {header[place]!r}.")
    # Tabs often come without quoting, and then a quotation mark is text.
    quoted = delimiter != "\t" or top[skipped - 1].startswith('"')
    reader = csv.reader(
        (line + "\n" for line in chain(top[skipped:], rest)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=", " in top[skipped - 1],
        strict=True,
    )
    number = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and cells != header:
                if any(map(str.strip, cells[len(header) :])):
                    raise csv.Error(f"{len(cells)} cells under a header of {len(header)}")
                record = {name: cells[at] for name, at in columns.items() if at < len(cells)}
                for name in record.keys() & {"rating", "log_prob"} if delimiter == ";" else ():
                    record[name] = record[name].replace(",", ".")  # such files have decimal commas
                if not quoted:
                    record = {name: _unquoted(path, cell) for name, cell in record.items()}
                yield number, record
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise MtgymError(
            f"{path}, line {number}: {error}. Check the row's separators and quotation marks."
        ) from None


def _unquoted(path: Path, cell: str) -> str:
    """A cell between tabs. Doubled marks inside it show that its writer quoted it."""
    if match := _QUOTED.fullmatch(cell):
        if '"' in match[1]:
            return match[1].replace('""', '"')
        warn(
            f"{path}: the quotation marks around a cell are kept as text. "
            "If a spreadsheet added them, save the table as CSV."
        )
    return cell


def _find_header(path: Path, top: list[str]) -> tuple[int, str, list[str]]:
    """Its line number, the delimiter and the headings. Titles may stand above it."""
    lacking: list[str] = list(_NEEDED)
    for number, line in enumerate(top, 1):
        for delimiter in ",;\t":
            header = next(csv.reader([line.replace("\r", " ")], delimiter=delimiter), [])
            missing = [name for name in _NEEDED if name not in _columns(header)]
            if not missing:
                return number, delimiter, header
            lacking = min(lacking, missing, key=len)
    raise MtgymError(
        f"{path}, line 1: no header names the column {_described(lacking[0])}. A log is JSON "
        "Lines, or a table with the columns source, translation, rating and optionally log_prob."
    )


def _plain(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().strip('"').lower())


def _columns(headings: Sequence[str]) -> dict[str, int]:
    plain = [_plain(heading) for heading in headings]
    places = {
        column: [plain.index(name) for name in names if name in plain]
        for column, names in _NAMES.items()
    }
    return {column: found[0] for column, found in places.items() if found}


def _described(column: str) -> str:
    first, *others = _NAMES[column]
    return f"{first} (or {', '.join(others)})"


def _row(path: Path, record: dict[str, Any]) -> LogRow:
    if record.get("format") not in (None, "", FORMAT_VERSION, str(FORMAT_VERSION)):
        check_format(path, record["format"], FORMAT_VERSION)
    for name in _NEEDED:
        if record.get(name) is None:
            raise MtgymError(f"the row has no {_described(name)}.")
    source, translation = record["source"], record["translation"]
    require(isinstance(source, str) and bool(source.strip()), "the source is blank or not text.")
    require(isinstance(translation, str), "the translation is not text.")
    try:
        (source + translation).encode()
    except UnicodeEncodeError:
        raise MtgymError("the text holds half of a surrogate pair.") from None
    log_prob, tokens = record.get("log_prob"), record.get("tokens")
    is_blank = log_prob is None or (isinstance(log_prob, str) and not log_prob.strip())
    log_prob = math.nan if is_blank else _number("log_prob", log_prob)
    if log_prob > 0:
        raise MtgymError(f"log_prob is {log_prob}, but a log-probability is 0 or less.")
    are_ids = isinstance(tokens, list) and all(type(each) is int for each in tokens)
    rating = _number("rating", record["rating"])
    return LogRow(source, translation, rating, log_prob, tokens if are_ids else None)


def _number(name: str, value: Any) -> float:
    try:
        number = float(value.replace("−", "-") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise MtgymError(f"the {name} must be a finite number such as -0.5, not {value!r:.60}.")
    return number
