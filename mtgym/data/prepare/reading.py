"""Giving each file to the reader of its form."""

from collections.abc import Callable, Sequence
from pathlib import Path
from zipfile import ZipFile

from mtgym.data.prepare.choice import Wanted, listed
from mtgym.data.prepare.delimited import read_delimited
from mtgym.data.prepare.inputs import Found, Input, members, on_disk
from mtgym.data.prepare.line_files import read_line_files, side_of
from mtgym.data.prepare.records import read_json, read_parquet
from mtgym.data.prepare.tmx import read_tmx
from mtgym.errors import require

_TABLES: dict[str, Callable[[Input, Wanted], Found]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".tab": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".tmx": read_tmx,
}


def read_pairs(paths: Sequence[Path], wanted: Wanted) -> tuple[list[Found], list[str]]:
    """What each file holds, and the names of the files in a zip that were passed over."""
    files = [on_disk(path) for path in paths]
    archives = [file for file in files if file.plain_name.suffix == ".zip"]
    found = _read([file for file in files if file not in archives], wanted)
    skipped = []
    for archive in archives:
        with archive.open() as stream, ZipFile(stream) as opened:
            inside = members(archive.name, opened)
            used = _corpus_among(inside, wanted)
            source, target = wanted.languages
            require(
                bool(used),
                f"{archive.name} holds {listed([file.plain_name.name for file in inside])}, but no "
                f"NAME.{source} with NAME.{target} and no table. Unpack it, and name the files.",
            )
            found += _read(used, wanted)
            skipped += [file.name for file in inside if file not in used]
    return found, skipped


def _corpus_among(files: list[Input], wanted: Wanted) -> list[Input]:
    """An archive also holds notices, ids and statistics."""
    named = [file for file in files if side_of(file, wanted.languages)]
    return named or [file for file in files if file.plain_name.suffix in _TABLES]


def _read(files: list[Input], wanted: Wanted) -> list[Found]:
    found, others = [], []
    for file in files:
        suffix = file.plain_name.suffix
        # Alone, a text file can only be a table.
        read = _TABLES.get(".tsv" if suffix == ".txt" and len(files) == 1 else suffix)
        if read:
            found.append(read(file, wanted))
        else:
            others.append(file)
    return [*found, *read_line_files(others, wanted.languages)]
