"""Choosing each row's settings on dev."""

import statistics

from mtgym.bench.plan.config import Config
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.rows import RowPlan
from mtgym.bench.plan.tasks import TaskPlan
from mtgym.bench.results import Row, Try
from mtgym.bench.run.scheduler import Scheduler

Chosen = tuple[Row, list[Job]]
"""A row as yet without runs, and the job of each seed."""


def tune(config: Config, tasks: list[TaskPlan], scheduler: Scheduler) -> dict[str, list[Chosen]]:
    """Try the candidates on dev, and return each task's rows with their best.

    A grid takes one round. Under `trials`, each round tries one more candidate of each row.
    """
    rows, rounds = [(task, row) for task in tasks for row in task.rows], config.trials or 1
    for number in range(1, rounds + 1):
        jobs = [job for each in rows for seeds in _tries(config, *each) for job in seeds]
        scheduler.run("Settings, on dev" + f", try {number} of {rounds}" * (rounds > 1), jobs)
        for task, row in rows:
            if row.space and number < rounds:
                sign = 1 if task.untrained.scoring.selects_highest else -1
                scores = map(_dev_score, _tries(config, task, row))
                row.add_candidate([each and sign * each for each in scores])
    return {task.label: [_choose(config, task, row) for row in task.rows] for task in tasks}


def _tries(config: Config, task: TaskPlan, row: RowPlan) -> list[list[Job]]:
    """For each candidate a job for each tuning seed, or nothing if there is no choice."""
    seeds = config.tuning_seeds or config.seeds
    candidates = row.candidates if row.is_tuned else []
    return [[task.started(each.job, seed) for seed in seeds] for each in candidates]


def _dev_score(jobs: list[Job]) -> float | None:
    if not all(job.is_done() for job in jobs):
        return None
    curves = (job.summary.read()["curve"][f"dev_{job.select_by}"] for job in jobs)
    return statistics.fmean(curve[-1] for curve in curves)


def _choose(config: Config, task: TaskPlan, row: RowPlan) -> Chosen:
    """The candidate whose last checkpoints do best on dev, the first of equals."""
    scores = list(map(_dev_score, _tries(config, task, row)))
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
        uses_teacher=best.uses_teacher,
        budget=best.job.settings.budget,
        identity=best.job.identity(),
        failed_seeds=config.seeds if all_failed else (),
        trials=tuple(
            Try(settings=candidate.chosen, dev_score=score)
            for candidate, score in zip(row.candidates, scores, strict=False)
        ),
    )
    jobs = [task.started(best.job, seed, is_scored=True) for seed in config.seeds]
    return described, [] if all_failed else jobs
