"""One run of a benchmark as it is planned: what to train, what to score, and its folder."""

import hashlib
import json
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mtgym.bench.plan.inputs import Inputs, digest
from mtgym.bench.plan.job_files import JobFiles, slug
from mtgym.bench.plan.scoring import Scoring, Spelled
from mtgym.bench.results import OWN_DECODING
from mtgym.errors import require
from mtgym.models.checkpoint import SHIPPED
from mtgym.training import RunSettings

COLLECT = "collect"


@dataclass(frozen=True, kw_only=True)
class Job:
    """Train a run unless it is finished, then translate and score whatever it still lacks."""

    label: str
    method: str | None
    """None scores the warm start as it is, and `COLLECT` writes a log of its samples."""
    is_script: bool = False
    method_settings: dict[str, Any] = field(default_factory=dict)
    code: str = ""
    """Identifies the method's source and its defaults."""
    settings: RunSettings
    inputs: Inputs
    home: Path
    """What relative paths start from."""
    runs: Path
    scoring: Scoring
    is_scored: bool = False
    """False while settings are being chosen, so that only the chosen ones are scored on test."""
    digests: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """Of each input, as it was when it first joined the job."""

    def __post_init__(self) -> None:
        known = {
            name: self.digests.get(name) or digest(each) for name, each in self.all_inputs.items()
        }
        object.__setattr__(self, "digests", known)

    @property
    def all_inputs(self) -> Inputs:
        """Those of scoring too, which have no part in the run's name."""
        return self.scoring.inputs | self.inputs

    def require_unchanged(self) -> None:
        """Raise if a user's file changed after the run was planned."""
        for written, paths in self.all_inputs.items():
            require(
                digest(paths) == self.digests[written],
                f"{written} has changed since the benchmark began. Run the command again.",
            )

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the result, so that a change can never meet a stale run."""
        name = slug(self.method or "warm start")
        return self.runs / f"{name}-seed{self.settings.seed}-{self.identity()}"

    @property
    def files(self) -> JobFiles:
        return JobFiles(self.folder)

    def identity(self) -> str:
        others = {name: self.digests[name] for name in self.inputs}
        defaults = asdict(RunSettings())
        settings = {name: v for name, v in asdict(self.settings).items() if v != defaults[name]}
        settings.pop("tensorboard", None)
        if settings.get("init") in SHIPPED:
            others[settings["init"]] = digest([SHIPPED[settings["init"]]])
        for name in ("task", "init", "log"):  # by content, so that they may move
            if settings.get(name) in others:
                settings[name] = others.pop(settings[name])
        identity = [version("mtgym"), self.method, self.code, settings, others]
        return hashlib.sha256(_canonical(identity)).hexdigest()[:16]

    def start_identity(self) -> str:
        """A hash of the warm start's file, and any length cap."""
        init = str(self.settings.init)
        ((_, content),), cap = digest([SHIPPED.get(init, Path(init))]), self.settings.max_length
        return content[:16] + f"-{cap}" * bool(cap)

    def decodings(self, files: JobFiles | None = None) -> tuple[Spelled, ...]:
        """How this run is decoded, once it is trained. Its own decoding comes first."""
        own, shared = (files or self.files).summary.read()["own_decoding"], self.scoring.decodings
        if own is None:
            return shared
        meets_all = self.scoring.decodes_tuned_runs and own != OWN_DECODING
        return tuple(dict.fromkeys([Spelled.of(own), *(shared if meets_all else ())]))

    def has_translations(self, files: JobFiles | None = None) -> bool:
        files = files or self.files
        return files.summary.exists() and all(
            files.translations(test, decoding).exists()
            for decoding in self.decodings(files)
            for test in self.scoring.tests
        )

    def is_done(self) -> bool:
        files, scoring = self.files, self.scoring
        if not (self.is_scored and files.summary.exists()):
            return files.summary.exists()
        return all(
            files.statistics(test, decoding, metric).exists()
            for decoding in self.decodings()
            for test in scoring.tests
            for metric in scoring.metrics
        )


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
