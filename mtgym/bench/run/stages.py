"""Running a benchmark: warm starts, then settings on dev, then the chosen ones on test."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.starts import Snapshot
from mtgym.bench.plan.tasks import Plan, make_plan
from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results
from mtgym.bench.run.cluster import RayPool
from mtgym.bench.run.collect import collect, start_job
from mtgym.bench.run.folder import RUNS, Saver, claimed
from mtgym.bench.run.rehearsal import Rehearsal, rehearse
from mtgym.bench.run.scheduler import Scheduler, Watcher
from mtgym.bench.run.tuning import tune
from mtgym.bench.run.workers import Workers, places, run_locally
from mtgym.errors import require
from mtgym.models.checkpoint import checked_device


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
        workers: Local processes, by default one for each core, or on GPUs one for each GPU.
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
    with _workers(plan.config.device, workers, ray) as run, claimed(out, plan):
        _run_stages(plan, out, Scheduler(run, watcher or Watcher()))
        return load_results(out)  # so that `mtgym report` writes the very same files


def rehearse_plan(plan: Plan, *, workers: int | None, ray: str | None) -> Iterator[Rehearsal]:
    with _workers(plan.config.device, workers, ray) as run:
        yield from rehearse(plan, run)


def _run_stages(plan: Plan, out: Path, scheduler: Scheduler) -> None:
    for task in plan.tasks:
        if isinstance(task.warm_start, Snapshot):
            task.warm_start.save()
    scheduler.run(
        "Warm starts", [t.warm_start for t in plan.tasks if isinstance(t.warm_start, Job)]
    )
    ready = [t for t in plan.tasks if not isinstance(t.warm_start, Job) or t.warm_start.is_done()]
    scheduler.run("Logs", [job for task in ready if (job := task.log_job)])
    ready = [task for task in ready if not (job := task.log_job) or job.is_done()]
    chosen = tune(plan.config, ready, scheduler)

    saver = Saver(out, partial(collect, plan, chosen, scheduler.failures), plan.shipped)
    jobs: list[Job] = [task.started(task.untrained, is_scored=True) for task in ready]
    jobs += [job for rows in chosen.values() for _, seeds in rows for job in seeds]
    try:
        scheduler.run("Runs", jobs, saver.save_if_due)
        starts: list[Job] = [start_job(task, chosen[task.label]) for task in ready]
        if pending := [job for job in starts if not job.is_done()]:
            scheduler.run("Warm starts, with the tuned beams", pending, saver.save_if_due)
    except BaseException:
        if saver.has_saved:  # otherwise the folder's earlier results are worth more
            saver.save()
        raise
    saver.save()


@contextmanager
def _workers(device: str, count: int | None, ray: str | None) -> Iterator[Workers]:
    require(count is None or count >= 1, f"workers must be at least 1, got {count}.")
    require(count is None or ray is None, "A cluster sets its own size: drop --workers.")
    if ray is None:
        checked_device(device)
        yield partial(run_locally, places(device, count))
    else:
        with RayPool(ray) as cluster:
            yield cluster.run
