"""Gathering one task's finished jobs into its results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mtgym.bench.changed_sentences import changed
from mtgym.bench.plan import TaskPlan
from mtgym.bench.planned_run import Job, JobFiles
from mtgym.bench.results import Example, Row, Run, TaskResults, metrics_for
from mtgym.bench.table_types import typed


def collect(plan: TaskPlan, rows: Sequence[tuple[Row, list[Job]]], examples: int) -> TaskResults:
    """Each row comes with a job for each seed. The first row is the warm start."""
    test, metrics = plan.task.split("test"), metrics_for(plan.entry.bleu_tokenize)
    variants: list[dict[tuple[float, ...], int]] = [{} for _ in range(len(test))]

    def numbered(decoded: dict[str, Any]) -> list[int]:
        statistics = np.hstack([decoded["statistics"][name] for name in metrics]).tolist()
        pairs = zip(variants, map(tuple, statistics), strict=True)
        return [known.setdefault(row, len(known)) for known, row in pairs]

    def run_of(job: Job) -> Run:
        files = JobFiles(job.folder)
        decodings = {
            str(beam): {name: numbered(each) for name, each in files.test(beam).items()}
            for beam in files.widths(job.beams)
        }
        return typed(files.summary() | {"test": decodings}, Run, str(job.folder))

    def examples_of(job: Job, start: Job) -> tuple[Example, ...]:
        beam = JobFiles(job.folder).widths(job.beams)[0]
        before, after = (JobFiles(each.folder).test(beam)["last"] for each in (start, job))
        scores = (
            metrics["bleu"].sentence_score(np.array(each["statistics"]["bleu"]))
            for each in (before, after)
        )
        rose, fell = changed(*scores, better=examples, worse=examples)
        return tuple(
            Example(
                change="better" if i in rose else "worse",
                source=test.sources[i],
                before=before["hypotheses"][i],
                after=after["hypotheses"][i],
                reference=test.references[i][0],
            )
            for i in rose + fell
        )

    starts = [job for job in rows[0][1] if job.is_done()]
    collected = []
    for row, jobs in rows:
        if jobs and starts and all(job.is_done() for job in jobs):
            shown = examples_of(jobs[0], starts[0]) if row.role == "method" else ()
            row = replace(row, runs=tuple(map(run_of, jobs)), examples=shown)
        collected.append(row)
    return TaskResults(
        label=plan.label,
        track=plan.entry.track,
        signatures={name: metric.signature(test.references) for name, metric in metrics.items()},
        leaks=plan.leaks,
        rows=tuple(collected),
        variants=[
            [[int(count) if count.is_integer() else count for count in row] for row in known]
            for known in variants
        ],
    )
