"""Text files of one sentence a line. Every reader in mtgym goes through here."""

import bz2
import gzip
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile

from mtgym.errors import MtgymError, require, warn

MAX_LINE_BYTES = 20_000
_BATCH_BYTES = 2**17
DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}

# A zip with an unknown method of compression raises the last.
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, NotImplementedError)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class File(NamedTuple):
    """A file on the disk or in a zip, with the limit on the bytes in one of its lines."""

    name: str
    open_raw: Callable[[], IO[bytes]]
    limit: int = MAX_LINE_BYTES

    @classmethod
    def at(cls, path: str | Path, limit: int = MAX_LINE_BYTES) -> "File":
        return cls(str(path), lambda: Path(path).open("rb"), limit)

    @property
    def path(self) -> PurePosixPath:
        """Its name without the ending of its compression."""
        path = PurePosixPath(self.name.replace("\\", "/"))
        return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path

    @property
    def ending(self) -> str:
        return self.path.suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes, decompressed as its name says. A failure to read them names the file."""
        decompress = DECOMPRESSORS.get(Path(self.name).suffix.lower(), nullcontext)
        try:
            with self.open_raw() as raw, decompress(raw) as stream:
                yield stream
        except _UNREADABLE as error:
            cause = getattr(error, "strerror", None) or error
            raise MtgymError(f"Cannot read {self.name}: {cause}") from error

    def lines(self) -> Iterator[str]:
        """Its lines, which may all end with CR alone, as in Excel's "CSV (Macintosh)"."""
        with self.open() as stream:
            start = stream.read(self.limit).rstrip()
            stream.seek(0)
            uses_cr = b"\r" in start and b"\n" not in start
            source = BytesIO(stream.read().replace(b"\r", b"\n")) if uses_cr else stream
            yield from iterate_lines(source, self.name, self.limit)


def iterate_lines(
    stream: IO[bytes], name: str, limit: int = MAX_LINE_BYTES, first: int = 1
) -> Iterator[str]:
    """UTF-8 lines, cut at LF alone so that U+2028 or a stray CR cannot shift the alignment."""
    number, line, only_cr = 0, "", "lines end with CR alone. Save the file with LF or CRLF."
    for number, raw in enumerate(iter(lambda: stream.readline(limit + 3), b""), first):
        content = raw.rstrip(b"\r\n")
        place = f"{name}, line {number}"
        if number == 1 and b"\r" in content and not raw.endswith(b"\n"):
            raise MtgymError(f"{place}: {only_cr}")
        if len(content) > limit:
            raise MtgymError(
                f"{place}: longer than the limit of {limit:,} bytes. Put one sentence on each line."
            )
        try:
            line = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise MtgymError(
                f"{place}: not UTF-8 (byte {error.object[error.start]:#04x}). "
                "Save the file with the UTF-8 encoding."
            ) from None
        if "\0" in line:
            raise MtgymError(f"{place}: holds a NUL, as UTF-16 does. Save the file as UTF-8.")
        yield line
    require(number > 1 or "\r" not in line, f"{name}, line 1: {only_cr}")


def arriving_lines(stream: Any, name: str) -> Iterator[list[str]]:
    """Yield lines in batches. From a pipe or a terminal, no line waits for a later one to begin."""
    first = 1
    while arrived := stream.read1(_BATCH_BYTES):
        if not arrived.endswith(b"\n"):
            arrived += stream.readline(MAX_LINE_BYTES + 3)
        yield list(iterate_lines(BytesIO(arrived), name, first=first))
        first += arrived.count(b"\n")


def read_lines(path: str | Path) -> list[str]:
    """Read the lines of a UTF-8 file, plain or compressed as `.gz`, `.xz` or `.bz2`.

    Only LF and CRLF end a line, and they are removed. Raises `MtgymError` if the file cannot be
    read or a line is longer than 20,000 bytes.
    """
    with File.at(path).open() as stream:
        return list(iterate_lines(stream, str(path)))


def read_references(
    paths: Sequence[str | Path], *, aligned_with: tuple[str, Sequence[str]] | None = None
) -> list[tuple[str, ...]]:
    """Read reference files with one sentence a line, and return a tuple for each sentence.

    Blank references are left out. A sentence that has only blank ones gets `("",)`.

    Args:
        paths: One file for each set of references. All must have the same number of lines.
        aligned_with: The name and lines of another file that must be just as long.
    """
    if not paths:
        raise MtgymError("Give at least one reference file.")
    files = [(str(path), read_lines(path)) for path in paths]
    for file in files:
        require_same_length(aligned_with or files[0], file)
        warn_if_decomposed(*file)
    return [present_references(row) for row in zip(*(lines for _, lines in files), strict=True)]


def present_references(references: Iterable[str]) -> tuple[str, ...]:
    """Drop blank references, whose length of 0 would cancel the brevity penalty."""
    return tuple(reference for reference in references if reference.strip()) or ("",)


def warn_if_decomposed(name: str, lines: Iterable[str]) -> None:
    for number, line in enumerate(lines, 1):
        if not unicodedata.is_normalized("NFC", line):
            warn(
                f"{name}, line {number}: decomposed accents or other text not in Unicode NFC. "
                "Like sacreBLEU, mtgym scores it as it is, so it will not match NFC text."
            )
            return


def printable(text: str) -> str:
    """Make text safe to print on one line of a terminal.

    Line breaks and tabs become spaces, and other control characters are escaped.
    """
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text)


def require_same_length(*files: tuple[str, Sequence[str]]) -> None:
    (short_name, short), (long_name, long) = sorted(files, key=lambda file: len(file[1]))
    if len(short) == len(long):
        return
    blank = next((number for number, line in enumerate(long, 1) if not line.strip()), None)
    hint = f" Its line {blank} is blank." if blank else ""
    raise MtgymError(
        f"Unequal line counts: {short_name} has {len(short)} lines and {long_name} has "
        f"{len(long)}, so the latter's line {len(short) + 1} has no partner.{hint}"
    )
