"""Running a benchmark: warm starts, then settings on dev, then the chosen ones on test."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from mtgym.bench.collect import collect
from mtgym.bench.executors.local import Failure, LocalPool
from mtgym.bench.executors.ray_cluster import RayPool
from mtgym.bench.grid import RowPlan
from mtgym.bench.plan import Plan, TaskPlan, make_plan
from mtgym.bench.planned_run import Job, JobFiles
from mtgym.bench.results import FILE_NAME, WARM_START, Results, Row, Trial
from mtgym.bench.train_and_score import execute
from mtgym.errors import MtgymError, require, warn
from mtgym.files import write_atomically
from mtgym.models.checkpoint import checked_device

Workers = Callable[
    [Sequence[Job], Callable[[Job, dict[str, Any]], None]], Iterator[tuple[Job, Failure | None]]
]

_RUNS = "runs"
_LATEST_CONFIG = "benchmark.toml"
_LIBRARIES = ("mtgym", "numpy", "sacrebleu", "torch")


class Watcher:
    """Is told how a benchmark is getting on."""

    def on_stage(self, name: str, jobs: int, done_before: int) -> None: ...

    def on_step(self, label: str, record: dict[str, Any]) -> None: ...

    def on_end(self, label: str, failure: Failure | None) -> None: ...


def run_benchmark(
    config: Path,
    out: Path,
    watcher: Watcher | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
) -> Results:
    """Do whatever `out` still lacks, and write its results. A failed run is listed in them."""
    require(workers is None or workers >= 1, f"workers must be at least 1, got {workers}.")
    require(workers is None or ray is None, "A cluster sets its own size: drop --workers.")
    out = out.expanduser().resolve()
    plan = make_plan(config.expanduser(), out / _RUNS)
    _check_folder(out)
    if ray is None:
        checked_device(plan.config.device)
    with _workers(workers, ray) as run, _locked(out):
        write_atomically(out / _RUNS / _LATEST_CONFIG, plan.text.encode())
        _Benchmark(plan, run, watcher or Watcher()).run(config.stem).save(out)
        return Results.load(out)  # so that `mtgym report` writes the very same files


def is_superseded(results: Results, folder: Path) -> bool:
    """Whether another configuration has since been started in the folder."""
    latest = folder / _RUNS / _LATEST_CONFIG
    return latest.is_file() and latest.read_bytes() != results.config.encode()


class _Benchmark:
    def __init__(self, plan: Plan, workers: Workers, watcher: Watcher) -> None:
        self._plan, self._config, self._workers, self._watcher = plan, plan.config, workers, watcher
        self._failures: dict[Path, tuple[str, str]] = {}
        self._noticed: set[str] = set()

    def run(self, name: str) -> Results:
        config, tasks = self._config, self._plan.tasks
        for task in tasks:
            for leak in task.leaks:
                self._noticed.add(leak)
                warn(f"{task.label}: {leak}")
        self._stage("Warm starts", [t.warm_start for t in tasks if isinstance(t.warm_start, Job)])
        ready = [t for t in tasks if isinstance(t.warm_start, str) or t.warm_start.is_done()]
        tried = [self._trial_jobs(task, row) for task in ready for row in task.rows]
        self._stage("Settings, on dev", [job for row in tried for jobs in row for job in jobs])

        chosen = {task.label: [self._choose(task, row) for row in task.rows] for task in ready}
        self._stage("Runs", [job for rows in chosen.values() for _, jobs in rows for job in jobs])
        starts = {task.label: self._start_job(task, chosen[task.label]) for task in ready}
        self._stage("Warm starts, on test", list(starts.values()))

        start = Row(
            label=WARM_START, role="start", method=None, settings={}, reads_references=False
        )
        return Results(
            title=config.title or name,
            config=self._plan.text,
            versions={library: version(library) for library in _LIBRARIES},
            seeds=config.seeds,
            beams=config.beams,
            logged=config.logged,
            failures=dict(sorted(self._failures.values())),
            tasks=tuple(
                collect(task, [(start, [starts[task.label]]), *chosen[task.label]], config.examples)
                for task in ready
            ),
        )

    def _trial_jobs(self, task: TaskPlan, row: RowPlan) -> list[list[Job]]:
        """For each candidate a job for each tuning seed, or nothing if there is no choice."""
        seeds = self._config.tuning_seeds or self._config.seeds
        candidates = row.candidates if len(row.candidates) > 1 else []
        return [[task.started(each.job, seed) for seed in seeds] for each in candidates]

    def _choose(self, task: TaskPlan, row: RowPlan) -> tuple[Row, list[Job]]:
        """The candidate whose last checkpoints do best on dev, the first of equals."""
        scores = [_final_dev_bleu(jobs) for jobs in self._trial_jobs(task, row)]
        finished = [score for score in scores if score is not None]
        best = row.candidates[scores.index(max(finished)) if finished else 0]
        described = Row(
            label=row.label,
            role=row.role,
            method=row.method,
            settings=row.settings | best.chosen,
            reads_references=best.reads_references,
            budget=best.job.settings.budget,
            trials=tuple(
                Trial(settings=candidate.chosen, dev_bleu=score)
                for candidate, score in zip(row.candidates, scores, strict=False)
            ),
        )
        seeds = self._config.seeds if finished or not scores else ()
        return described, [task.started(best.job, seed, self._config.beams) for seed in seeds]

    def _start_job(self, task: TaskPlan, rows: list[tuple[Row, list[Job]]]) -> Job:
        """The warm start is decoded at every width that any run is."""
        done = [job for _, jobs in rows for job in jobs if job.is_done()]
        widths = {beam for job in done for beam in JobFiles(job.folder).widths(job.beams)}
        return task.started(task.untrained, beams=tuple(sorted({*widths, *self._config.beams})))

    def _stage(self, name: str, jobs: list[Job]) -> None:
        distinct = {job.folder: job for job in jobs if job.folder not in self._failures}
        pending = [job for job in distinct.values() if not job.is_done()]
        if distinct:
            self._watcher.on_stage(name, len(distinct), len(distinct) - len(pending))
        for job, failure in self._workers(pending, self._on_report):
            if failure:
                self._failures[job.folder] = job.label, failure.message
            self._watcher.on_end(job.label, failure)

    def _on_report(self, job: Job, record: dict[str, Any]) -> None:
        if "notice" not in record:
            self._watcher.on_step(job.label, record)
        elif record["notice"] not in self._noticed:
            self._noticed.add(record["notice"])
            warn(f"{job.label}: {record['notice']}")


def _final_dev_bleu(jobs: list[Job]) -> float | None:
    if not all(job.is_done() for job in jobs):
        return None
    return statistics.fmean(JobFiles(job.folder).summary()["curve"]["dev_bleu"][-1] for job in jobs)


@contextmanager
def _workers(count: int | None, ray: str | None) -> Iterator[Workers]:
    if ray is None:
        with LocalPool(count) as pool:
            yield partial(pool.map, execute)
    else:
        with RayPool(ray) as cluster:
            yield cluster.run


def _locked(out: Path) -> AbstractContextManager[object]:
    (out / _RUNS).mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(out / _RUNS / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise MtgymError(f"Another benchmark is running in {out}.") from None


def _check_folder(out: Path) -> None:
    """Only a benchmark's own folder is written to, and only if its runs back up its results."""
    require(not out.is_file(), f"{out} is a file. A benchmark needs a folder.")
    if (out / _RUNS / _LATEST_CONFIG).is_file():
        return
    require(
        not (out / FILE_NAME).exists(),
        f"{out} holds results without their runs, which would be lost. Choose a new folder.",
    )
    visible = (path for path in out.rglob("*") if not path.name.startswith("."))
    require(
        all(path == out / _RUNS for path in visible), f"{out} is not empty. Choose a new folder."
    )
