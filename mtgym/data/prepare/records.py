"""Reading JSON Lines, a JSON array and Parquet."""

import json
from collections.abc import Iterator
from typing import Any

from mtgym.data.languages import language_code
from mtgym.data.prepare.choice import Wanted, describe_choice
from mtgym.data.prepare.inputs import Found, Input
from mtgym.errors import MtgymError, require

_Records = list[tuple[str, Any]]
"""Each record, after its place in the file."""


def read_json(file: Input, wanted: Wanted) -> Found:
    with file.open() as stream:
        is_array = stream.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if is_array:
        with file.open() as stream:
            array = _parsed(file.name, stream.read())
        records = [(f"record {number}", each) for number, each in enumerate(array, 1)]
    else:
        lines = ((f"line {n}", line) for n, line in enumerate(file.lines(), 1) if line.strip())
        records = [(place, _parsed(f"{file.name}, {place}", line)) for place, line in lines]
    return _from_records(file, records, wanted)


def read_parquet(file: Input, wanted: Wanted) -> Found:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError as error:
        raise MtgymError("Parquet needs pyarrow: pip install 'mtgym[parquet]'") from error
    with file.open() as stream:
        try:
            table = parquet.ParquetFile(stream).read(use_threads=False)
            rows = table.to_pylist()
        except (ArrowException, ValueError) as error:
            raise MtgymError(f"Cannot read {file.name} as Parquet: {error}") from error
    return _from_records(file, [(f"row {n}", row) for n, row in enumerate(rows, 1)], wanted)


def _parsed(place: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MtgymError(
            f"{place}: not valid JSON ({error}). Expected an object on each line, or one array."
        ) from None


def _from_records(file: Input, records: _Records, wanted: Wanted) -> Found:
    require(bool(records), f"{file.name} is empty.")
    rows = []
    for place, record in records:
        require(isinstance(record, dict), f"{file.name}, {place}: expected an object with keys.")
        rows.append((place, {language_code(key): value for key, value in _flat(record)}))
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    # translation.de is the column de.
    chosen = wanted.find(
        file.name, names if wanted.columns else [name.rpartition(".")[2] for name in names]
    )
    if chosen is None:
        raise wanted.missing(file.name, names)
    source, *targets = (names[index] for index in chosen)
    wanted.require_direction(file, [source, *targets])
    pairs = []
    for place, row in rows:
        values = [row.get(target) for target in targets]
        references = [each for v in values for each in (v if v and isinstance(v, list) else [v])]
        first, *others = (_text(f"{file.name}, {place}", v) for v in (row.get(source), *references))
        pairs += [(first, reference) for reference in others]
    return Found(file, describe_choice(names, chosen), pairs)


def _flat(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """One level of nesting, as in Hugging Face's `translation`, becomes dotted keys."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def _text(place: str, value: Any) -> str:
    if value is None or value == [] or value != value:  # pandas writes a missing cell as NaN
        return ""
    require(isinstance(value, str), f"{place}: expected text, not {repr(value)[:40]}.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise MtgymError(f"{place}: holds half of a surrogate pair, which is not text.") from None
    return value
