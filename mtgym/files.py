"""What every saved format shares: an atomic write, and a check of its version."""

import os
from pathlib import Path

from mtgym.errors import MtgymError


def partial_path(path: Path) -> Path:
    """What a process that is killed while it writes `path` may leave behind."""
    return path.with_name(f".{path.name}.partial")


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever interrupts this, `path` holds either its old content or the new."""
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise MtgymError(
            f"{path} has format version {found!r}, and this mtgym reads up to {newest}. "
            "Upgrade mtgym."
        )
