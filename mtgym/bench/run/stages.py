"""Running a benchmark: warm starts, then settings on dev, then the chosen ones on test."""

import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from mtgym.bench.collect import collect
from mtgym.bench.merge import merge
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.rows import RowPlan
from mtgym.bench.plan.scoring import Spelled
from mtgym.bench.plan.starts import Snapshot
from mtgym.bench.plan.tasks import Plan, TaskPlan, make_plan
from mtgym.bench.results import (
    OWN_DECODING,
    WARM_START,
    Results,
    Row,
    TaskResults,
    Try,
    control_decoding,
)
from mtgym.bench.results_file import FILE_NAME, load_results, save_results
from mtgym.bench.run.cluster import RayPool
from mtgym.bench.run.work import execute
from mtgym.bench.run.workers import Failure, LocalPool
from mtgym.errors import MtgymError, require, warn
from mtgym.files import write_atomically
from mtgym.models.checkpoint import checked_device

Workers = Callable[
    [Sequence[Job], Callable[[Job, dict[str, Any]], None]], Iterator[tuple[Job, Failure | None]]
]

RUNS = "runs"
_LATEST_CONFIG = "benchmark.toml"
_WORK_PER_SAVE = 10  # unfinished results wait this many times as long as saving them took
_LIBRARIES = ("mtgym", "numpy", "sacrebleu", "torch")


class Watcher:
    """Is told how a benchmark is getting on."""

    def on_stage(self, name: str, jobs: int, done_before: int) -> None: ...

    def on_step(self, label: str, record: dict[str, Any]) -> None: ...

    def on_end(self, label: str, failure: Failure | None) -> None: ...


def run_benchmark(
    config: str | Path,
    out: str | Path,
    watcher: Watcher | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    tasks: Sequence[str] = (),
    only: Sequence[str] = (),
) -> Results:
    """Run a benchmark's configuration file into the folder `out`, and return its results.

    Work that the folder already holds is not done again. A failed run is listed in `failures`.
    Workers are new processes, so a script must call this under `if __name__ == "__main__":`.

    Args:
        watcher: An object that is told of each stage, update and finished run.
        workers: Local processes, by default one for each core.
        ray: The address of a running Ray cluster to use in their place, or `auto`.
        tasks: The labels of the tasks to run. By default all.
        only: The labels of the rows to run. By default all.
    """
    config, out = Path(config).expanduser(), Path(out).expanduser().resolve()
    plan = make_plan(config, out / RUNS, tasks, only)
    return run_plan(plan, out, watcher, workers=workers, ray=ray)


def run_plan(
    plan: Plan, out: Path, watcher: Watcher | None, *, workers: int | None, ray: str | None
) -> Results:
    require(workers is None or workers >= 1, f"workers must be at least 1, got {workers}.")
    require(workers is None or ray is None, "A cluster sets its own size: drop --workers.")
    _check_folder(out, plan)
    if ray is None:
        checked_device(plan.config.device)
    with _workers(workers, ray) as run, _locked(out):
        write_atomically(out / RUNS / _LATEST_CONFIG, plan.text.encode())
        _Benchmark(plan, out, run, watcher or Watcher()).run()
        return load_results(out)  # so that `mtgym report` writes the very same files


def is_superseded(results: Results, folder: Path) -> bool:
    """Whether another configuration has since been started in the folder."""
    latest = folder / RUNS / _LATEST_CONFIG
    return latest.is_file() and latest.read_bytes() != results.config.encode()


class _Benchmark:
    def __init__(self, plan: Plan, out: Path, workers: Workers, watcher: Watcher) -> None:
        self._plan, self._config, self._workers, self._watcher = plan, plan.config, workers, watcher
        self._out = out
        self._failures: dict[Path, tuple[str, str]] = {}
        self._noticed: set[str] = set()
        self._chosen: dict[str, list[tuple[Row, list[Job]]]] = {}
        self._has_news, self._next_save = False, 0.0

    def run(self) -> None:
        tasks = self._plan.tasks
        for task in tasks:
            for leak in task.leaks:
                self._noticed.add(leak)
                warn(f"{task.label}: {leak}")
            if isinstance(task.warm_start, Snapshot):
                task.warm_start.save()
        self._stage("Warm starts", [t.warm_start for t in tasks if isinstance(t.warm_start, Job)])
        ready = [t for t in tasks if not isinstance(t.warm_start, Job) or t.warm_start.is_done()]
        self._stage("Logs", [job for task in ready if (job := task.log_job)])
        ready = [task for task in ready if not (job := task.log_job) or job.is_done()]
        self._tune([(task, row) for task in ready for row in task.rows])

        self._chosen = {task.label: [self._choose(task, r) for r in task.rows] for task in ready}
        starts = [task.started(task.untrained, is_scored=True) for task in ready]
        runs = [job for rows in self._chosen.values() for _, jobs in rows for job in jobs]
        try:
            self._stage("Runs", starts + runs)
            if pending := [job for job in map(self._start_job, ready) if not job.is_done()]:
                self._stage("Warm starts, with the tuned beams", pending)
        except BaseException:
            if self._has_news:  # otherwise the folder's earlier results are worth more
                self._save()
            raise
        self._save()

    def _save(self, *, hurried: bool = False) -> None:
        started, config = time.monotonic(), self._config
        tasks = (self._collect(task) for task in self._plan.tasks if task.label in self._chosen)
        results = Results(
            title=self._plan.title,
            config=self._plan.text,
            versions={library: version(library) for library in _LIBRARIES},
            seeds=config.seeds,
            decodings=tuple(each.label for each in self._plan.tasks[0].untrained.scoring.decodings),
            select_by=config.select_by,
            baseline=config.baseline,
            logged=config.logged,
            failures=dict(sorted(self._failures.values())),
            tasks=tuple(filter(None, tasks)),
        )
        if results.tasks or results.failures:
            if self._plan.shipped and not hurried:
                both = merge(self._plan.shipped, results)
                results = replace(both, config=results.config, failures=results.failures)
            save_results(results, self._out, hurried=hurried)
            self._next_save = started + _WORK_PER_SAVE * (time.monotonic() - started)

    def _collect(self, task: TaskPlan) -> TaskResults | None:
        """All that has finished, once there is a warm start to compare it with."""
        starts = self._start_job(task), task.started(task.untrained, is_scored=True)
        start = next((job for job in starts if job.is_done()), None)
        if start is None:
            return None
        first = Row(
            label=WARM_START,
            role="start",
            method=None,
            settings={},
            reads_references=False,
            # A trained warm start's file names its folder, so its hash would say nothing.
            identity="" if isinstance(task.warm_start, Job) else start.start_identity(),
        )
        rows = [(first, [start])]
        for row, jobs in self._chosen[task.label]:
            failed = tuple(job.settings.seed for job in jobs if job.folder in self._failures)
            done = [job for job in jobs if not failed and job.is_done()]
            rows.append((replace(row, failed_seeds=failed or row.failed_seeds), done))
        return collect(task, rows, self._config.examples)

    def _tune(self, rows: list[tuple[TaskPlan, RowPlan]]) -> None:
        """A grid takes one round. Under `trials`, each round tries one more candidate of each."""
        rounds = self._config.trials or 1
        for number in range(1, rounds + 1):
            jobs = [job for each in rows for seeds in self._trial_jobs(*each) for job in seeds]
            self._stage("Settings, on dev" + f", try {number} of {rounds}" * (rounds > 1), jobs)
            for task, row in rows:
                if row.space and number < rounds:
                    sign = 1 if task.untrained.scoring.selects_highest else -1
                    row.add_candidate([each and sign * each for each in self._scores(task, row)])

    def _scores(self, task: TaskPlan, row: RowPlan) -> list[float | None]:
        select_by = self._config.select_by
        return [_final_dev_score(jobs, select_by) for jobs in self._trial_jobs(task, row)]

    def _trial_jobs(self, task: TaskPlan, row: RowPlan) -> list[list[Job]]:
        """For each candidate a job for each tuning seed, or nothing if there is no choice."""
        seeds = self._config.tuning_seeds or self._config.seeds
        candidates = row.candidates if row.is_tuned else []
        return [[task.started(each.job, seed) for seed in seeds] for each in candidates]

    def _choose(self, task: TaskPlan, row: RowPlan) -> tuple[Row, list[Job]]:
        """The candidate whose last checkpoints do best on dev, the first of equals."""
        scores, seeds = self._scores(task, row), self._config.seeds
        finished = [score for score in scores if score is not None]
        top = max if task.untrained.scoring.selects_highest else min
        best = row.candidates[scores.index(top(finished)) if finished else 0]
        all_failed = bool(scores) and not finished
        described = Row(
            label=row.label,
            role=row.role,
            method=row.method,
            settings=row.settings | best.chosen,
            reads_references=best.reads_references,
            budget=best.job.settings.budget,
            identity=best.job.identity(),
            failed_seeds=seeds if all_failed else (),
            trials=tuple(
                Try(settings=candidate.chosen, dev_score=score)
                for candidate, score in zip(row.candidates, scores, strict=False)
            ),
        )
        jobs = [task.started(best.job, seed, is_scored=True) for seed in seeds]
        return described, [] if all_failed else jobs

    def _start_job(self, task: TaskPlan) -> Job:
        """The warm start is decoded in every way that any run is, and as a tuned run's control."""
        start = task.started(task.untrained, is_scored=True)
        done = [job for _, jobs in self._chosen[task.label] for job in jobs if job.is_done()]
        ways = [*start.scoring.decodings, *(each for job in done for each in job.decodings())]
        tuned = filter(None, (job.files.summary.read()["own_decoding"] for job in done))
        ways += [Spelled.of(control_decoding(each)) for each in tuned]
        decodings = tuple(each for each in dict.fromkeys(ways) if each.label != OWN_DECODING)
        return replace(start, scoring=replace(start.scoring, decodings=decodings))

    def _stage(self, name: str, jobs: list[Job]) -> None:
        distinct = {job.folder: job for job in jobs if job.folder not in self._failures}
        pending = [job for job in distinct.values() if not job.is_done()]
        if distinct:
            self._watcher.on_stage(name, len(distinct), len(distinct) - len(pending))
        for job, failure in self._workers(pending, self._on_report):
            if failure:
                self._failures[job.folder] = job.label, failure.message
            elif job.settings.tensorboard:
                _copy_events(job, self._out)
            self._has_news = bool(self._chosen)
            if self._has_news and time.monotonic() >= self._next_save:
                self._save(hurried=True)
            self._watcher.on_end(job.label, failure)
        # Two tasks may share a run and score it on other test sets, but not at the same time.
        twins = [job for job in jobs if distinct.get(job.folder, job).scoring != job.scoring]
        if unfinished := [job for job in twins if not job.is_done()]:
            self._stage(name, unfinished)

    def _on_report(self, job: Job, record: dict[str, Any]) -> None:
        if "notice" not in record:
            self._watcher.on_step(job.label, record)
        elif record["notice"] not in self._noticed:
            self._noticed.add(record["notice"])
            warn(f"{job.label}: {record['notice']}")


def _copy_events(job: Job, out: Path) -> None:
    """Into a folder named after the row, since TensorBoard would show the run's hash."""
    if (events := job.folder / "tensorboard").is_dir():
        named = out / "tensorboard" / re.sub(r"[^\w=,.+() -]+", "_", job.label).lstrip(".")[-200:]
        shutil.rmtree(named, ignore_errors=True)
        shutil.copytree(events, named)


def _final_dev_score(jobs: list[Job], metric: str) -> float | None:
    if not all(job.is_done() for job in jobs):
        return None
    return statistics.fmean(job.files.summary.read()["curve"][f"dev_{metric}"][-1] for job in jobs)


@contextmanager
def _workers(count: int | None, ray: str | None) -> Iterator[Workers]:
    if ray is None:
        with LocalPool(count) as pool:
            yield partial(pool.map, execute)
    else:
        with RayPool(ray) as cluster:
            yield cluster.run


def _locked(out: Path) -> AbstractContextManager[object]:
    (out / RUNS).mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(out / RUNS / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise MtgymError(f"Another benchmark is running in {out}.") from None


def _check_folder(out: Path, plan: Plan) -> None:
    """Only a benchmark's own folder is written to, and only if its runs back up its results."""
    require(not out.is_file(), f"{out} is a file. A benchmark needs a folder.")
    if (out / RUNS / _LATEST_CONFIG).is_file():
        _warn_of_dropped_rows(out, plan)
        return
    if (
        plan.shipped
        and (out / FILE_NAME).is_file()
        and load_results(out).config == plan.shipped.config
    ):
        return
    require(
        not (out / FILE_NAME).exists(),
        f"{out} holds results without their runs, which would be lost. Choose a new folder.",
    )
    visible = (path for path in out.rglob("*") if not path.name.startswith("."))
    require(
        all(path == out / RUNS for path in visible), f"{out} is not empty. Choose a new folder."
    )


def _warn_of_dropped_rows(out: Path, plan: Plan) -> None:
    try:
        saved = load_results(out).tasks
    except MtgymError:  # there are none yet, or they are about to be written anew
        return
    tasks: list[TaskPlan | TaskResults] = [
        *plan.tasks,
        *(plan.shipped.tasks if plan.shipped else ()),
    ]
    kept = {(task.label, row.label) for task in tasks for row in task.rows}
    rows = ((task.label, row.label) for task in saved for row in task.rows[1:])
    if dropped := [": ".join(each) for each in rows if each not in kept]:
        warn(
            f"The new results will lack {len(dropped)} rows that {out} holds, such as "
            f"{dropped[-1]}. Their runs stay: a command that names them all reports them again."
        )
