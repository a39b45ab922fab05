"""Handing the jobs of each stage to the workers, and keeping count of what fails."""

import re
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from mtgym.bench.plan.jobs import Job
from mtgym.bench.run.workers import Failure, Workers
from mtgym.errors import warn


class Watcher:
    """Is told how a benchmark is getting on."""

    def on_stage(self, name: str, jobs: int, done_before: int) -> None: ...

    def on_step(self, label: str, record: dict[str, Any]) -> None: ...

    def on_end(self, label: str, failure: Failure | None) -> None: ...


class Scheduler:
    def __init__(self, workers: Workers, watcher: Watcher) -> None:
        self._workers, self._watcher = workers, watcher
        self._noticed: set[str] = set()
        self.failures: dict[Path, tuple[str, str]] = {}
        """The label and the message of each failed job, by its folder."""

    def run(
        self, stage: str, jobs: list[Job], after_each: Callable[[], None] | None = None
    ) -> None:
        """Do those of the jobs that are neither done nor have failed."""
        distinct = {job.folder: job for job in jobs if job.folder not in self.failures}
        pending = [job for job in distinct.values() if not job.is_done()]
        if distinct:
            self._watcher.on_stage(stage, len(distinct), len(distinct) - len(pending))
        with closing(self._workers(pending, self._on_report)) as outcomes:
            for job, failure in outcomes:
                if failure:
                    self.failures[job.folder] = job.label, failure.message
                elif job.settings.tensorboard:
                    _copy_events(job)
                if after_each:
                    after_each()
                self._watcher.on_end(job.label, failure)
        # Two tasks may share a run and score it on other test sets, but not at the same time.
        twins = [job for job in jobs if distinct.get(job.folder, job).scoring != job.scoring]
        if unfinished := [job for job in twins if not job.is_done()]:
            self.run(stage, unfinished, after_each)

    def _on_report(self, job: Job, record: dict[str, Any]) -> None:
        if "notice" not in record:
            self._watcher.on_step(job.label, record)
        elif record["notice"] not in self._noticed:
            self._noticed.add(record["notice"])
            warn(f"{job.label}: {record['notice']}")


def _copy_events(job: Job) -> None:
    """Copy a run's events to a folder named after its row, the name that TensorBoard shows."""
    if (events := job.folder / "tensorboard").is_dir():
        name = re.sub(r"[^\w=,.+() -]+", "_", job.label).lstrip(".")[-200:]
        named = job.runs.parent / "tensorboard" / name
        shutil.rmtree(named, ignore_errors=True)
        shutil.copytree(events, named)
