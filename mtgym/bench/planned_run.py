"""One unit of a benchmark's work, and the folder that records how far it has come."""

import hashlib
import json
import re
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mtgym.bench.inputs import Inputs, digest
from mtgym.errors import require
from mtgym.files import write_atomically
from mtgym.models.checkpoint import SHIPPED
from mtgym.training import RunSettings

_SUMMARY = "summary.json"


@dataclass(frozen=True, kw_only=True)
class Job:
    """Train a run unless it is finished, then decode test at the widths that it still lacks."""

    label: str
    method: str | None
    """None scores the warm start as it is."""
    method_settings: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    """Identifies the method's source and its defaults."""
    settings: RunSettings
    inputs: Inputs
    home: Path
    """What relative paths start from."""
    runs: Path
    beams: tuple[int, ...] = ()
    """Empty while settings are being chosen, so that only the chosen ones ever meet test."""
    digests: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """Of each input, as it was when it first joined the job."""

    def __post_init__(self) -> None:
        known = {name: self.digests.get(name) or digest(each) for name, each in self.inputs.items()}
        object.__setattr__(self, "digests", known)

    def require_unchanged(self) -> None:
        """Or new code would be filed under the old code's name."""
        for written, paths in self.inputs.items():
            require(
                digest(paths) == self.digests[written],
                f"{written} has changed since the benchmark began. Run the command again.",
            )

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the result, so that a change can never meet a stale run."""
        others, defaults = dict(self.digests), asdict(RunSettings())
        settings = {name: v for name, v in asdict(self.settings).items() if v != defaults[name]}
        settings.pop("tensorboard", None)
        if settings["init"] in SHIPPED:
            others[settings["init"]] = digest([SHIPPED[settings["init"]]])
        for name in ("task", "init"):  # by content, so that they may move
            if settings[name] in others:
                settings[name] = others.pop(settings[name])
        identity = [version("mtgym"), self.method, self.code, settings, others]
        key = hashlib.sha256(_canonical(identity)).hexdigest()[:16]
        name = re.sub(r"[^a-z0-9]+", "-", (self.method or "warm start").split(":")[-1].lower())
        return self.runs / f"{name[:40]}-seed{self.settings.seed}-{key}"

    def is_done(self) -> bool:
        files = JobFiles(self.folder)
        return files.is_trained() and not files.missing_beams(self.beams)


def code_of(kind: type, method_settings: dict[str, Any]) -> str:
    """Covers every setting, and the packages of the class and its bases. mtgym has a version."""
    files: list[Path] = []
    for name in dict.fromkeys(each.__module__.partition(".")[0] for each in kind.__mro__):
        module = sys.modules.get(name)
        if name == "mtgym":
            continue
        if folders := getattr(module, "__path__", None):
            files += sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
        elif file := getattr(module, "__file__", None):
            files.append(Path(file))
    identity = [digest(files), method_settings]
    return hashlib.sha256(_canonical(identity)).hexdigest()


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, default=str).encode()


class JobFiles:
    """What a benchmark adds to a run folder. Each file appears whole, once its work is done."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def marks_work_done(name: str) -> bool:
        return name == _SUMMARY or name.startswith("test-beam")

    def is_trained(self) -> bool:
        return (self._folder / _SUMMARY).is_file()

    def summary(self) -> dict[str, Any]:
        return json.loads((self._folder / _SUMMARY).read_bytes())

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_atomically(self._folder / _SUMMARY, json.dumps(summary).encode())

    def widths(self, beams: tuple[int, ...]) -> tuple[int, ...]:
        """A run that was tuned for a beam is decoded with that beam alone."""
        tuned = self.summary()["tuned_beam"]
        return (tuned,) if tuned and beams else beams

    def missing_beams(self, beams: tuple[int, ...]) -> list[int]:
        return [beam for beam in self.widths(beams) if not self._test(beam).is_file()]

    def test(self, beam: int) -> dict[str, Any]:
        return json.loads(self._test(beam).read_bytes())

    def write_test(self, beam: int, test: dict[str, Any]) -> None:
        write_atomically(self._test(beam), json.dumps(test).encode())

    def _test(self, beam: int) -> Path:
        return self._folder / f"test-beam{beam}.json"
