"""Writing files over only those that mtgym wrote, and that nobody has changed since."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from mtgym.errors import require
from mtgym.files import write_atomically


class OwnFiles:
    """The files of a folder whose content is listed, as a hash, in a hidden ledger there."""

    def __init__(self, ledger: Path) -> None:
        self._ledger, self._known = ledger, set[str]()
        if ledger.is_file():
            self._known.update(json.loads(ledger.read_bytes())["sha256"])

    def adopt(self, paths: Iterable[Path]) -> None:
        self._known.update(_hash(path.read_bytes()) for path in paths)

    def require(self, paths: Iterable[Path]) -> None:
        """Raise unless each path is free, or holds what mtgym wrote."""
        for path in filter(Path.exists, paths):
            require(
                path.is_file() and _hash(path.read_bytes()) in self._known,
                f"{path} would be overwritten, and is not as mtgym wrote it. Move it away, or "
                "choose another --out.",
            )

    def write(self, contents: Mapping[Path, bytes]) -> None:
        self.require(contents)
        new = set(map(_hash, contents.values()))
        self._record(self._known | new)  # an interruption leaves files of both kinds
        for path, content in contents.items():
            write_atomically(path, content)
        self._record(new)

    def _record(self, hashes: set[str]) -> None:
        self._known = hashes
        write_atomically(self._ledger, json.dumps({"format": 1, "sha256": sorted(hashes)}).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
