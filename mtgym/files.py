"""What every saved format shares: an atomic write, and a check of its version."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mtgym.errors import MtgymError, require

_SCRATCH, _LOCK, _MOVING = ".partial", ".partial.lock", ".partial.moving"


def partial_path(path: Path) -> Path:
    """What a process that is killed while it writes `path` may leave behind."""
    return path.parent / f".{path.name}.partial"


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


@contextmanager
def filling(folder: Path, *, last: str = "") -> Iterator[Path]:
    """A scratch folder whose files move into the new or empty `folder` once all are written.

    What a failed or killed attempt wrote does not block the next one.

    Args:
        last: The file that makes the folder usable, and so arrives after the others.
    """
    import filelock  # slow to import

    taken = f"{folder} exists and is not an empty folder. Choose a new one."
    is_new, lock = not folder.exists(), folder / _LOCK
    require(is_new or (folder.is_dir() and _holds_only_unfinished(folder)), taken)
    scratch, moving = folder / _SCRATCH, folder / _MOVING
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock, timeout=0):
            try:
                require(_holds_only_unfinished(folder), taken)
                _remove_unfinished(folder, lock)
                scratch.mkdir()
                yield scratch
                names = sorted((path.name for path in scratch.iterdir()), key=last.__eq__)
                write_atomically(moving, json.dumps(names).encode())
                for name in names:
                    (scratch / name).rename(folder / name)
                moving.unlink()
            finally:
                _remove_unfinished(folder, lock)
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


def _unfinished(folder: Path) -> list[Path]:
    """What `filling` wrote and did not complete: first the files that it had begun to move."""
    moving = folder / _MOVING
    moved = json.loads(moving.read_bytes()) if moving.exists() else []
    own, paths = (_SCRATCH, _LOCK, _MOVING, partial_path(moving).name), list(folder.iterdir())
    return [
        *(path for path in paths if path.name in moved),
        *(path for path in paths if path.name in own),
    ]


def _holds_only_unfinished(folder: Path) -> bool:
    return set(folder.iterdir()) <= set(_unfinished(folder))


def _remove_unfinished(folder: Path, lock: Path) -> None:
    for path in _unfinished(folder):
        if path.is_dir():
            shutil.rmtree(path)
        elif path != lock:
            path.unlink()


def check_format(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise MtgymError(
            f"{path} has format version {found!r}, and this mtgym reads up to {newest}. "
            "Upgrade mtgym."
        )
