"""Gathering one task's finished jobs into its results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mtgym.bench.plan import TaskPlan
from mtgym.bench.planned_run import Job
from mtgym.bench.results.changed_sentences import changed
from mtgym.bench.results.schema import (
    CHECKPOINTS,
    Example,
    MetricResults,
    Row,
    Run,
    TaskResults,
    TestResults,
    Variants,
)
from mtgym.bench.scoring_plan import Spelled, TestSet
from mtgym.bench.table_types import typed
from mtgym.metrics import Bleu


def collect(plan: TaskPlan, rows: Sequence[tuple[Row, list[Job]]], examples: int) -> TaskResults:
    """Each row comes with its finished jobs. The first is the warm start, which has one."""
    scoring, (start,) = plan.untrained.scoring, rows[0][1]
    variants = {
        (test.label, metric.label): Variants(len(test.corpus))
        for test in scoring.tests
        for metric in scoring.metrics
    }

    def numbered(job: Job, test: TestSet, decoding: Spelled) -> dict[str, dict[str, list[int]]]:
        found: dict[str, dict[str, list[int]]] = {name: {} for name in CHECKPOINTS}
        for metric in scoring.metrics:
            saved = job.files.statistics(test, decoding, metric).read()
            for name in CHECKPOINTS:
                found[name][metric.label] = variants[test.label, metric.label].number(saved[name])
        return found

    def run_of(job: Job) -> Run:
        tests = {
            test.label: {each.label: numbered(job, test, each) for each in job.decodings()}
            for test in scoring.tests
        }
        return typed(job.files.summary.read() | {"test": tests}, Run, str(job.folder))

    def metric_results(test: TestSet, metric: Spelled) -> MetricResults:
        about = start.files.statistics(test, scoring.decodings[0], metric).read()["about"]
        return MetricResults(**about, variants=variants[test.label, metric.label].listed())

    collected = tuple(
        replace(
            row,
            runs=tuple(map(run_of, jobs)),
            examples=_examples(jobs[0], start, examples) if jobs and row.role == "method" else (),
        )
        for row, jobs in rows
    )
    tests = {
        test.label: TestResults(
            sentences=len(test.corpus),
            digest=test.corpus.digest,
            metrics={metric.label: metric_results(test, metric) for metric in scoring.metrics},
        )
        for test in scoring.tests
    }
    return TaskResults(
        label=plan.label, track=plan.entry.track, rows=collected, tests=tests, leaks=plan.leaks
    )


def _examples(job: Job, start: Job, count: int) -> tuple[Example, ...]:
    """Sentences of the first test set that changed, with the warm start decoded alike."""
    test, bleu, own = job.scoring.tests[0], job.scoring.metrics[0], job.decodings()[0]
    sides = (start, own if own in start.decodings() else start.decodings()[0]), (job, own)

    def last(file: Any) -> Any:
        return file.read()["last"]

    before, after = (last(each.files.translations(test, way)) for each, way in sides)
    rows = (np.array(last(each.files.statistics(test, way, bleu))) for each, way in sides)
    rose, fell = changed(*map(Bleu().sentence_score, rows), better=count, worse=count)
    return tuple(
        Example(
            change="better" if i in rose else "worse",
            source=test.corpus.sources[i],
            before=before[i],
            after=after[i],
            reference=test.corpus.references[i][0],
        )
        for i in rose + fell
    )
