"""The four kinds of job that a benchmark does, and the folder and files of each."""

import contextlib
import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mtgym.bench.plan.inputs import Digest, Inputs, Sources, digest
from mtgym.bench.plan.scoring import Scoring, Spelled, TestSet
from mtgym.bench.plan.upgrade import is_format_1, released_run
from mtgym.bench.results import OWN_DECODING, WARM_START, spelled
from mtgym.errors import require
from mtgym.files import write_atomically
from mtgym.models.checkpoint_files import SHIPPED
from mtgym.training import RunSettings

SUMMARY = "run-summary.json"
MOVABLE = ("task", "init", "log")
"""The settings whose files count by their content alone."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """Work that fills one folder. Each of its files appears whole, once its part is done."""

    label: str
    method: str | None = None
    method_settings: dict[str, Any] = field(default_factory=dict)
    """As they were given."""
    resolved: dict[str, Any] = field(default_factory=dict)
    """With every default."""
    sources: Sources = field(default_factory=dict)
    settings: RunSettings
    inputs: Inputs
    home: Path
    """What relative paths start from."""
    runs: Path
    scoring: Scoring
    skips_held_out: bool = False
    """Whether the task's train holds sentences of dev or test, which are never drawn."""
    is_scored: bool = False
    """False while settings are being chosen, so that only the chosen ones are scored on test."""
    digests: dict[str, Digest] = field(default_factory=dict)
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
                all(map(Path.is_file, paths)),
                f"{written} is missing. A cluster is sent it only if its path is relative.",
            )
            require(
                digest(paths) == self.digests[written],
                f"{written} has changed since the benchmark began. Run the command again. If "
                "the runs write to it, give them a folder within --out.",
            )

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides the result, so that a change can never meet a stale run."""
        name = f"{_slug(self.method or WARM_START)}-seed{self.settings.seed}-"
        current = self.runs / (name + self.identity())
        is_due = is_format_1(self.runs) and not current.exists()
        return (released_run(current, self) if is_due else None) or current

    def identity(self) -> str:
        return self.identity_under(version("mtgym"), self.sources, self.resolved)

    def identity_under(
        self, release: str, sources: Sources, resolved: dict[str, Any], **defaults: Any
    ) -> str:
        others = {name: self.digests[name] for name in self.inputs}
        defaults = asdict(RunSettings(select_by="bleu")) | defaults
        given = asdict(self.settings) | {"select_by": self.select_by}
        settings = {name: value for name, value in given.items() if value != defaults[name]}
        settings.pop("tensorboard", None)
        if settings.get("init") in SHIPPED:
            others[settings["init"]] = digest([SHIPPED[settings["init"]]])
        for name in MOVABLE:
            if settings.get(name) in others:
                settings[name] = others.pop(settings[name])
        if self.skips_held_out:
            settings["skips_held_out"] = True
        code = self._code([file for files in sources.values() for file in files], resolved)
        return hashed([release, self.method, code, settings, others])[:16]

    def _code(self, files: Digest, resolved: dict[str, Any]) -> str:
        return hashed([files, resolved])

    @property
    def payment(self) -> str:
        """The settings that decide what an episode pays, as a signature."""
        settings = self.settings
        with contextlib.chdir(self.home):  # a user's environment may have rewards of its own
            reward = [f"reward={settings.reward}"] * settings.passes_reward
        return "|".join([str(settings.env), *settings.env_option, *reward])

    @property
    def select_by(self) -> str:
        return self.settings.chooser

    @property
    def summary(self) -> "JsonFile":
        return JsonFile(self.folder / SUMMARY)

    def translations(self, test: TestSet, decoding: Spelled) -> "JsonFile":
        """For `last` and `best`, a translation of each source, and any episode statistics."""
        return self._file("test", decoding.label, test.key, decoding.key)

    def statistics(self, test: TestSet, decoding: Spelled, metric: Spelled) -> "JsonFile":
        """For `last` and `best`, a row for each translation, and how to read the rows."""
        return self._file("scores", metric.label, test.key, decoding.key, metric.key)

    def _file(self, kind: str, label: str, *identity: str) -> "JsonFile":
        key = hashlib.sha256(" ".join(identity).encode()).hexdigest()[:12]
        return JsonFile(self.folder / f"{kind}-{_slug(label)}-{key}.json")

    def decodings(self) -> tuple[Spelled, ...]:
        """How this run is decoded, once it is trained. Its own decoding comes first."""
        own, shared = self.summary.read()["own_decoding"], self.scoring.decodings
        if own is None:
            return shared
        meets_all = self.scoring.decodes_tuned_runs and own != OWN_DECODING
        return tuple(dict.fromkeys([Spelled.of(own), *(shared if meets_all else ())]))

    def is_trained(self) -> bool:
        return self.summary.path.is_file()

    def is_done(self) -> bool:
        return self.is_trained() and all(
            self.statistics(test, decoding, metric).path.is_file()
            for decoding in (self.decodings() if self.is_scored else ())
            for test in self.scoring.tests
            for metric in self.scoring.metrics
        )


class MethodJob(Job):
    """Trains a method, or resumes it."""


class ScriptJob(Job):
    """Runs a script. It keeps no checkpoint, so a missing translation needs it run again."""

    def is_trained(self) -> bool:
        return super().is_trained() and all(
            self.translations(test, decoding).path.is_file()
            for decoding in self.decodings()
            for test in self.scoring.tests
        )


class StartJob(Job):
    """Scores the warm start as it is, or in an `env` the untrained policy."""

    def _code(self, files: Digest, resolved: dict[str, Any]) -> str:
        return hashed(files) if files else ""

    def start_identity(self) -> str:
        """A hash of the warm start's file, and any length cap."""
        if self.settings.env:
            return self.identity()
        init = str(self.settings.init)
        ((_, content),), cap = digest([SHIPPED.get(init, Path(init))]), self.settings.max_length
        return content[:16] + f"-{cap}" * bool(cap)


class LogJob(Job):
    """Writes a log of the warm start's samples, for the offline track."""

    def _code(self, files: Digest, resolved: dict[str, Any]) -> str:
        return spelled(self.method_settings)

    @property
    def log(self) -> Path:
        return self.folder / "log.jsonl"

    def is_trained(self) -> bool:
        return self.log.is_file()


def derived(kind: type[Job], base: Job, **changes: Any) -> Any:
    """A job of this kind, with the fields of `base` but for the changes."""
    return kind(**{name: getattr(base, name) for name in Job.__dataclass_fields__} | changes)


@dataclass(frozen=True)
class JsonFile:
    path: Path

    def read(self) -> dict[str, Any]:
        return json.loads(self.path.read_bytes())

    def write(self, content: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, json.dumps(content).encode())


def _slug(label: str) -> str:
    """A label as part of a file's name."""
    return re.sub(r"[^a-z0-9]+", "-", label.split(":")[-1].lower()).strip("-")[:40]


def hashed(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
