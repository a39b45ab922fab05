"""A run's folder: `run.json`, `metrics.jsonl`, and the `best` and `last` checkpoints."""

import errno
import hashlib
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from mtgym.errors import MtgymError, blaming, require, unless_damaged
from mtgym.files import check_format, partial_path, write_atomically
from mtgym.models.checkpoint_files import FORMAT_VERSION as CHECKPOINT_FORMAT
from mtgym.models.checkpoint_files import checkpoint_path
from mtgym.models.storage import load_tree, save_tree
from mtgym.training.runs.upgrade import upgraded_description

FORMAT_VERSION = 1
_LIBRARIES = ("mtgym", "gymnasium", "numpy", "sacrebleu", "sentencepiece", "torch")
_IF_IMPORTED = ("stable_baselines3", "transformers")
_NEEDED = ("method", "method_settings", "settings")
_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def file_digest(path: str | Path | None) -> str | None:
    """A file's SHA-256 hash, or None if there is no such file."""
    if not (path and Path(path).is_file()):
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(lock: Path, work: str) -> Iterator[None]:
    """Hold a lock file, or raise `MtgymError` if another process is doing this `work`."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(lock, timeout=0):
            yield
    except filelock.Timeout:
        raise MtgymError(f"Another process is {work}.") from None
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise MtgymError(f"Cannot write to {lock.parent}: {error.strerror}.") from error


class RunFolder:
    """The folder of a training run: its settings, its log and its checkpoints.

    `train` returns one, and `RunFolder(path)` opens an earlier run's.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        """The folder."""
        self.best = checkpoint_path(self.path, last=False)
        """The path of the checkpoint that scored best on dev."""
        self.last = checkpoint_path(self.path, last=True)
        """The path of the latest checkpoint, which also holds the state needed to resume."""
        self._description = self.path / "run.json"
        self._metrics = self.path / "metrics.jsonl"

    def exists(self) -> bool:
        """Return whether the folder holds a run, which is whether it has a `run.json`."""
        return self._description.is_file()

    def description(self) -> dict[str, Any]:
        """Read `run.json`, with keys such as `method`, `method_settings` and `settings`."""
        with blaming(f"Cannot read {self._description}", OSError, ValueError, KeyError, TypeError):
            description = json.loads(self._description.read_bytes())
            found = description["format"]
        check_format(self._description, found, FORMAT_VERSION)
        missing = [key for key in _NEEDED if key not in description]
        require(not missing, f"{self._description} is damaged: it lacks {', '.join(missing)}.")
        with unless_damaged(self._description):
            return upgraded_description(description, self.last)

    def metrics(self) -> list[dict[str, Any]]:
        """Read `metrics.jsonl`: a record for the initial model, and one for each update.

        Records of steps that were evaluated also hold dev scores, such as `dev_bleu`.
        """
        if self.exists() and not self._metrics.exists():  # it was killed as it began
            return []
        with blaming(f"Cannot read {self._metrics}", OSError, ValueError):
            *complete, _unfinished = self._metrics.read_bytes().split(b"\n")
            return [json.loads(line) for line in complete if line.strip()]

    def locked(self) -> AbstractContextManager[None]:
        """Internal: create the folder, and lock it against other processes within the block."""
        return locked(self.path / _LOCK, f"training in {self.path}")

    def is_empty(self) -> bool:
        """Internal: whether the folder is absent or empty, ignoring lock and partial files."""
        left = (self.path / _LOCK, partial_path(self._description))
        return not self.path.exists() or all(each in left for each in self.path.iterdir())

    def move_task(self, task: str) -> None:
        """Internal: write a task's new location into the checkpoints. Call `describe` next."""
        if self.exists() and self.description()["settings"]["task"] != task:
            for path in filter(Path.is_file, (self.best, self.last)):
                tree = load_tree(path, CHECKPOINT_FORMAT)
                save_tree(path, tree | {"task": task}, CHECKPOINT_FORMAT)

    def describe(self, description: dict[str, Any]) -> None:
        """Internal: write `run.json`, adding the format and the library versions."""
        used = (*_LIBRARIES, *(name for name in _IF_IMPORTED if name in sys.modules))
        versions = {name: version(name) for name in used}
        content = {"format": FORMAT_VERSION, **description}
        content.setdefault("versions", versions)
        write_atomically(self._description, json.dumps(content, indent=2).encode() + b"\n")

    def append_metrics(self, record: dict[str, Any]) -> None:
        """Internal: add a record to `metrics.jsonl`. NaN and infinity become null."""
        finite = {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in record.items()
        }
        with self._metrics.open("ab") as file:
            file.write(json.dumps(finite).encode() + b"\n")

    def sync_metrics(self) -> int:
        """Internal: flush `metrics.jsonl` to disk, and return its size in bytes."""
        with self._metrics.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def rewind_metrics(self, size: int) -> None:
        """Internal: cut `metrics.jsonl` back to its whole lines within `size` bytes."""
        self._metrics.touch()
        os.truncate(self._metrics, self._metrics.read_bytes().rfind(b"\n", 0, size) + 1)
