"""What every saved format shares: an atomic write, and a check of its version."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mtgym.errors import MtgymError, require

_MOVING = ".moving"


def partial_path(path: Path) -> Path:
    """What a process that is killed while it writes `path` may leave behind."""
    return path.parent / f".{path.name}.partial"


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that, after any interruption, it holds its old content or the new."""
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def filling(folder: Path, *, last: str = "") -> Iterator[Path]:
    """A scratch folder whose files move into the new or empty `folder` once all are written.

    What a failed or killed attempt wrote does not block the next one.

    Args:
        last: The file that makes the folder usable, and so arrives after the others.
    """
    import filelock  # slow to import

    is_new, scratch, lock = not folder.exists(), folder / ".partial", folder / ".partial.lock"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, timeout=0):
            require(
                {scratch, lock, *_moved(scratch)}.issuperset(folder.iterdir()),
                f"{folder} exists and is not an empty folder. Choose a new one.",
            )
            try:
                _take_back(scratch)
                scratch.mkdir()
                yield scratch
                names = sorted((path.name for path in scratch.iterdir()), key=last.__eq__)
                write_atomically(scratch / _MOVING, json.dumps(names).encode())
                for name in names:
                    (scratch / name).rename(folder / name)
                (scratch / _MOVING).unlink()
            finally:
                _take_back(scratch)
    except filelock.Timeout:
        raise MtgymError(f"Another process is writing to {folder}.") from None
    except BaseException as error:
        with suppress(OSError):
            lock.unlink(missing_ok=True)
            if is_new:
                folder.rmdir()
        if isinstance(error, OSError):
            raise MtgymError(f"Cannot write to {folder}: {error.strerror or error}.") from error
        raise
    lock.unlink(missing_ok=True)


def _moved(scratch: Path) -> list[Path]:
    """The files that an unfinished `filling` has moved out of its scratch folder."""
    names = json.loads((scratch / _MOVING).read_bytes()) if (scratch / _MOVING).exists() else []
    return [path for path in scratch.parent.iterdir() if path.name in names]


def _take_back(scratch: Path) -> None:
    for path in _moved(scratch):
        path.rename(scratch / path.name)
    shutil.rmtree(scratch, ignore_errors=True)


def check_format(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise MtgymError(
            f"{path} has format version {found!r}, and this mtgym reads up to {newest}. "
            "Upgrade mtgym."
        )
