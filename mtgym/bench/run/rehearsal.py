"""A short run of each row on each task, which shows whether it works and how long it will take."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.rows import RowPlan
from mtgym.bench.plan.tasks import Plan, TaskPlan
from mtgym.bench.run.workers import Failure, Workers

EPISODES = 1024


@dataclass(frozen=True)
class Rehearsal:
    task: str
    row: RowPlan
    seconds: float = 0.0
    """What the row's unfinished runs will take, one after another."""
    failure: Failure | None = None
    warnings: tuple[str, ...] = ()


def rehearse(plan: Plan, run: Workers) -> Iterator[Rehearsal]:
    """Try each row in a temporary folder. The tasks' warm starts must exist."""
    with tempfile.TemporaryDirectory() as folder:
        for task in plan.tasks:
            for row in task.rows:
                yield _rehearsed(task, row, plan.config.seeds, run, Path(folder))


def _rehearsed(
    task: TaskPlan, row: RowPlan, seeds: tuple[int, ...], run: Workers, runs: Path
) -> Rehearsal:
    records: list[dict[str, Any]] = []

    def timed(job: Job) -> tuple[float, Failure | None]:
        started = time.monotonic()
        ((_, failure),) = run([replace(job, runs=runs)], lambda _, record: records.append(record))
        return time.monotonic() - started, failure

    planned = row.jobs() or [(row.candidates[0].job, seed) for seed in seeds]
    pending = [job for each in planned if not (job := task.started(*each)).is_trained()]
    if not pending:
        return Rehearsal(task.label, row)
    budget = pending[0].settings.episodes or EPISODES
    timed(task.started(task.untrained))  # imports and compiling happen only once
    for length in (min(budget, EPISODES), budget):  # one large update may not fit the first
        records.clear()
        short = replace(pending[0].settings, episodes=length, seconds=None, steps=None)
        job = replace(pending[0], runs=runs, settings=short)
        whole, failure = timed(job)
        if failure or length == budget or job.summary.read()["curve"]["steps"][-1] != 1:
            break
    scoring, failure = (0.0, failure) if failure else timed(replace(job, is_scored=True))
    if failure:  # a row that has runs already must stay, and show its failures in the results
        return Rehearsal(task.label, row, failure=failure if len(pending) == len(planned) else None)
    episodes, seconds = (job.summary.read()["curve"][name] for name in ("episodes", "seconds"))
    # The first update is slower than the rest, so it is left out where the curve allows.
    early = (episodes[1], seconds[1]) if len(episodes) > 2 else (0, 0.0)
    rate = (seconds[-1] - early[1]) / max(episodes[-1] - early[0], 1)
    each_run = max(whole - seconds[-1], 0) + rate * budget
    warnings = tuple(dict.fromkeys(each["notice"] for each in records if "notice" in each))
    return Rehearsal(
        task.label, row, len(pending) * each_run + len(seeds) * scoring, None, warnings
    )
