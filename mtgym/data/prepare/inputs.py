"""The files to convert, and the pairs that were found in one."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import ZipFile

from mtgym.data.corpus import Languages, Pair
from mtgym.data.languages import language_code
from mtgym.data.lines import DECOMPRESSORS, MAX_LINE_BYTES, iterate_lines, reading
from mtgym.errors import require

# A pair that is too long for a task is removed later. csv takes no cell much longer than this.
_LONGEST_LINE = 130_000


@dataclass(frozen=True)
class Input:
    """A file on the disk or in a zip."""

    name: str
    open_raw: Callable[[], IO[bytes]]

    @property
    def plain_name(self) -> PurePosixPath:
        """In lower case, and without the ending of its compression."""
        path = PurePosixPath(self.name.lower().replace("\\", "/"))
        return path.with_suffix("") if path.suffix in DECOMPRESSORS else path

    def is_reversed(self, languages: Languages) -> bool:
        """Whether its name has the opposite direction."""
        opposite = re.escape("_".join(languages[::-1]))
        name = language_code(self.plain_name.name)
        return bool(re.search(f"(?<![a-z]){opposite}(?![a-z])", name))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with reading(self.name, self.open_raw) as stream:
            yield stream

    def lines(self) -> list[str]:
        with self.open() as stream:
            start = stream.readline(MAX_LINE_BYTES)
            stream.seek(0)
            if b"\r" in start.rstrip() and b"\n" not in start:  # Excel's "CSV (Macintosh)"
                mended = BytesIO(stream.read().replace(b"\r", b"\n"))
                return list(iterate_lines(mended, self.name, _LONGEST_LINE))
            return list(iterate_lines(stream, self.name, _LONGEST_LINE))


class Found(NamedTuple):
    input: Input
    """The table, or the line file of the sources."""
    how: str
    """Which parts were read, for the report."""
    pairs: list[Pair]


def on_disk(path: Path) -> Input:
    require(not path.is_dir(), f"{path} is a folder. Name the files in it.")
    require(path.exists(), f"There is no file {path}.")
    return Input(str(path), lambda: path.open("rb"))


def members(name: str, archive: ZipFile) -> list[Input]:
    """Without the hidden files that macOS adds."""
    inputs = []
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if not member.is_dir() and not re.search(r"(^|/)(\.[^./]|__MACOSX/)", member.filename):
            require(not member.flag_bits & 1, f"{name} is encrypted. Unpack it first.")
            inputs.append(Input(f"{name}/{member.filename}", partial(archive.open, member)))
    return inputs
