"""Writing over only those files that mtgym wrote, and that nobody has changed since.

A hidden ledger beside the files lists their hashes, one on each line after its format.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from mtgym.errors import require
from mtgym.files import write_atomically


def require_own(ledger: Path, paths: Iterable[Path]) -> None:
    """Raise unless each path is free, or holds what the ledger lists."""
    listed = ledger.read_bytes() if ledger.is_file() else b""
    for path in filter(Path.exists, paths):
        require(
            path.is_file() and _hash(path.read_bytes()) in listed,
            f"{path} would be overwritten, and is not as mtgym wrote it. Move it away, or "
            "choose another --out.",
        )


def write_own(ledger: Path, contents: Mapping[Path, bytes]) -> None:
    """List and write files. What they replace stays listed, in case this is interrupted."""
    replaced = (path.read_bytes() for path in contents if path.exists())
    write_atomically(
        ledger, b"\n".join([b"format 1", *map(_hash, [*replaced, *contents.values()])])
    )
    for path, content in contents.items():
        write_atomically(path, content)


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
