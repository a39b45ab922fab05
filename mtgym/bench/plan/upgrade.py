"""Continuing the benchmark folders of format 1, which releases f8bfd26 and a4687f6 wrote.

Such a folder keeps its release's defaults, so that the seeds of a row never differ in them. Its
runs are named after that release's agents and baselines, whose hashes are stored beside this file.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mtgym.bench.plan.inputs import Sources
from mtgym.errors import MtgymError
from mtgym.files import write_atomically
from mtgym.training import BaseMethod, RunFolder
from mtgym.training.runs.start_defaults import as_saved

LATEST_CONFIG = "benchmark.toml"
FORMAT_FILE = "format"
"""Both lie in a benchmark's `runs`. Format 1 has only the first."""

_RELEASE = "0.1.0"
_HEIR = "continued-as"


def is_format_1(runs: Path) -> bool:
    return (runs / LATEST_CONFIG).is_file() and not (runs / FORMAT_FILE).exists()


def was_finished(run: Path) -> bool:
    """Whether f8bfd26 finished the run. It wrote a summary of another form."""
    return (run / "summary.json").is_file()


def released_defaults(method: BaseMethod, shaping: str | None) -> BaseMethod:
    """The method with its usual defaults, which have since come to depend on the start."""
    implies_discount = shaping and hasattr(method, "head_lr_factor")  # dqn and td-actor-critic
    implied = {"gamma": 0.3} if implies_discount else {}
    return as_saved(method, implied)


def released_run(current: Path, job: Any) -> Path | None:
    """The release's run of this job. The first code to meet it continues it, and no later code."""
    name = current.name[: current.name.rindex("-") + 1]
    for old in sorted(job.runs.glob(f"{name}*")):
        if not (old / _HEIR).exists() and old.name.removeprefix(name) in _names(old, job):
            write_atomically(old / _HEIR, current.name.encode())
        if (old / _HEIR).exists() and (old / _HEIR).read_text("ascii") == current.name:
            return old
    return None


def _names(old: Path, job: Any) -> Iterator[str]:
    """What each release would have called the job, if its settings are those of the run `old`."""
    resolved = job.resolved
    with suppress(MtgymError):  # a script, a log and the warm start have no description
        saved = RunFolder(old).description()["method_settings"]
        wanted = json.loads(json.dumps(resolved, default=str))
        newer = job.method_settings.keys() - saved.keys()
        if newer or any(wanted.get(name, value) != value for name, value in saved.items()):
            return
        resolved = json.loads((old / "run.json").read_bytes())["method_settings"]
    for packages in _released_sources().values():
        sources = {name: packages.get(name, files) for name, files in job.sources.items()}
        yield job.identity_under(_RELEASE, sources, resolved)
        yield job.identity_under(
            _RELEASE, sources, resolved, bleu_tokenize="13a"
        )  # f8bfd26's default


@cache
def _released_sources() -> dict[str, Sources]:
    return json.loads(Path(__file__).with_name("released_sources.json").read_bytes())
