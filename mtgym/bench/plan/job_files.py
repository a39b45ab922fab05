"""What a benchmark adds to a run folder. Each file appears whole, once its work is done."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from mtgym.bench.plan.scoring import Spelled, TestSet
from mtgym.files import write_atomically

_SUMMARY = "run-summary.json"


class JobFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.summary = JsonFile(folder / _SUMMARY)
        self.log = folder / "log.jsonl"
        """What a job that collects has written."""

    def translations(self, test: TestSet, decoding: Spelled) -> "JsonFile":
        """For `last` and `best`, a translation of each source."""
        return self._file("test", decoding.label, test.corpus.digest, decoding.key)

    def statistics(self, test: TestSet, decoding: Spelled, metric: Spelled) -> "JsonFile":
        """For `last` and `best`, a row for each translation, and how to read the rows."""
        return self._file("scores", metric.label, test.corpus.digest, decoding.key, metric.key)

    @staticmethod
    def marks_work_done(name: str) -> bool:
        return name == _SUMMARY or name.startswith(("test-", "scores-"))

    def _file(self, kind: str, label: str, *identity: str) -> "JsonFile":
        key = hashlib.sha256(" ".join(identity).encode()).hexdigest()[:12]
        return JsonFile(self._folder / f"{kind}-{slug(label)}-{key}.json")


class JsonFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def exists(self) -> bool:
        return self._path.is_file()

    def read(self) -> dict[str, Any]:
        return json.loads(self._path.read_bytes())

    def write(self, content: dict[str, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._path, json.dumps(content).encode())


def slug(label: str) -> str:
    """A label as part of a file's name."""
    return re.sub(r"[^a-z0-9]+", "-", label.split(":")[-1].lower()).strip("-")[:40]
