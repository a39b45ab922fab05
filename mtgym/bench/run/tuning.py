"""Choosing each row's settings on dev."""

import statistics

from mtgym.bench.plan.config import Config
from mtgym.bench.plan.entrants import Candidate
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.rows import RowPlan
from mtgym.bench.plan.tasks import TaskPlan
from mtgym.bench.results import Row, Try
from mtgym.bench.run.scheduler import Scheduler

Chosen = tuple[Row, list[Job]]
"""A row as yet without runs, and the job of each seed."""


def tune(config: Config, tasks: list[TaskPlan], scheduler: Scheduler) -> dict[str, list[Chosen]]:
    """Try the candidates on dev, and return each task's rows with each seed's best."""
    jobs = [task.started(*each) for task in tasks for row in task.rows for each in row.jobs()]
    scheduler.run("Settings, on dev", jobs)
    return {task.label: [_choose(config, task, row) for row in task.rows] for task in tasks}


def _dev_score(task: TaskPlan, candidate: Candidate) -> float | None:
    jobs = [task.started(candidate.job, seed) for seed in candidate.seeds]
    if not all(job.is_done() for job in jobs):
        return None
    curves = (job.summary.read()["curve"][f"dev_{job.select_by}"] for job in jobs)
    return statistics.fmean(curve[-1] for curve in curves)


def _choose(config: Config, task: TaskPlan, row: RowPlan) -> Chosen:
    """For each seed, the candidate whose last checkpoints do best on dev, the first of equals."""
    tried = [(each, _dev_score(task, each)) for each in row.candidates if each.seeds]
    top = max if task.untrained.scoring.selects_highest else min
    best = {} if tried else dict.fromkeys(config.seeds, row.candidates[0])
    for seed, choosers in row.choosers.items():
        scored = [(each, s) for each, s in tried if each.seeds == choosers and s is not None]
        if scored:
            best[seed] = top(scored, key=lambda pair: pair[1])[0]
    failed = tuple(seed for seed in config.seeds if seed not in best)
    first = next(iter(best.values()), row.candidates[0])
    is_shared = not row.choosers or any(each != (seed,) for seed, each in row.choosers.items())
    is_shared |= bool(config.tuning_seeds)
    described = Row(
        label=row.label,
        role=row.role,
        method=row.method,
        settings=row.settings | (first.chosen if is_shared else {}),
        reads_references=any(each.reads_references for each in best.values()),
        uses_teacher=any(each.uses_teacher for each in best.values()),
        departure=first.departure,
        budget=first.job.settings.budget,
        identity=first.job.identity() if is_shared else row.identity,
        failed_seeds=failed,
        trials=tuple(
            Try(
                settings=each.chosen,
                dev_score=score,
                seed=None if is_shared else each.seeds[0],
                chosen=any(each is winner for winner in best.values()),
            )
            for each, score in tried
        ),
    )
    jobs = [task.started(each.job, seed, is_scored=True) for seed, each in best.items()]
    return described, [] if failed else jobs
