"""Gathering the finished jobs into results."""

from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mtgym.bench.plan.jobs import Job, StartJob
from mtgym.bench.plan.scoring import Spelled, TestSet
from mtgym.bench.plan.tasks import Plan, TaskPlan, start_label
from mtgym.bench.results import (
    CHECKPOINTS,
    OWN_DECODING,
    RETURN,
    Example,
    MetricResults,
    Results,
    Row,
    Run,
    TaskResults,
    TestResults,
    control_decoding,
)
from mtgym.bench.results.outcomes import Outcomes
from mtgym.bench.run.tuning import Chosen
from mtgym.metrics import Bleu

_RUN = TypeAdapter(Run)
_LIBRARIES = ("mtgym", "numpy", "sacrebleu", "torch")

Failures = dict[Path, tuple[str, str]]


def collect(plan: Plan, chosen: dict[str, list[Chosen]], failures: Failures) -> Results:
    """Return the results of the finished jobs. A task waits until its warm start is scored."""
    config = plan.config
    finished = (
        (t, _finished(t, chosen[t.label], failures)) for t in plan.tasks if t.label in chosen
    )
    return Results(
        title=plan.title,
        suite=config.suite,
        config=plan.text,
        versions={library: version(library) for library in _LIBRARIES},
        seeds=config.seeds,
        decodings=tuple(each.label for each in plan.tasks[0].untrained.scoring.decodings),
        select_by=config.chooser_in_words,
        gold=config.gold,
        curve=asdict(config.curve) if config.curve else {},
        baseline=config.baseline,
        logged=config.logged,
        failures=dict(sorted(failures.values())),
        tasks=tuple(_task_results(task, rows, config.examples) for task, rows in finished if rows),
    )


def start_job(task: TaskPlan, rows: list[Chosen]) -> StartJob:
    """Return the job that scores the warm start under each decoding that a run is compared by."""
    start = task.started(task.untrained, is_scored=True)
    done = [job for _, jobs in rows for job in jobs if job.is_done()]
    ways = [*start.scoring.decodings, *(each for job in done for each in job.decodings())]
    tuned = filter(None, (job.summary.read()["own_decoding"] for job in done))
    ways += [Spelled.of(control_decoding(each)) for each in tuned]
    decodings = tuple(each for each in dict.fromkeys(ways) if each.label != OWN_DECODING)
    return replace(start, scoring=replace(start.scoring, decodings=decodings))


def _finished(task: TaskPlan, chosen: list[Chosen], failures: Failures) -> list[Chosen]:
    """The warm start's row and the others, each with its finished jobs."""
    starts = start_job(task, chosen), task.started(task.untrained, is_scored=True)
    start = next((job for job in starts if job.is_done()), None)
    if start is None:
        return []
    first = Row(
        label=start_label(task.entry),
        role="start",
        method=None,
        settings={},
        reads_references=False,
        # A trained warm start's file names its folder, so its hash would say nothing.
        identity="" if isinstance(task.warm_start, Job) else start.start_identity(),
    )
    rows: list[Chosen] = [(first, [start])]
    for row, jobs in chosen:
        failed = tuple(job.settings.seed for job in jobs if job.folder in failures)
        done = [job for job in jobs if not failed and job.is_done()]
        rows.append((replace(row, failed_seeds=failed or row.failed_seeds), done))
    return rows


def _task_results(plan: TaskPlan, rows: list[Chosen], examples: int) -> TaskResults:
    scoring, (start,) = plan.untrained.scoring, rows[0][1]
    has_returns = bool(plan.entry.env) and _are_paid_alike([j for _, jobs in rows for j in jobs])
    names = [metric.label for metric in scoring.metrics] + [RETURN] * has_returns
    outcomes = {test.label: Outcomes(len(test.corpus)) for test in scoring.tests}

    def numbered(job: Job, test: TestSet, decoding: Spelled) -> dict[str, dict[str, list[int]]]:
        statistics = [job.statistics(test, decoding, each).read() for each in scoring.metrics]
        written, found = job.translations(test, decoding).read(), {}
        for name in CHECKPOINTS:
            columns: list[Any] = [map(tuple, each[name]) for each in statistics]
            if has_returns:
                columns.append(zip(round(each, 6) for each in written["returns"][name]))
            if plan.entry.translations:
                columns.append(written[name])
            found[name] = dict.fromkeys(names, outcomes[test.label].number(*columns))
        return found

    def run_of(row: Row, job: Job) -> Run:
        tests = {
            test.label: {each.label: numbered(job, test, each) for each in job.decodings()}
            for test in scoring.tests
        }
        played = {
            test.label: {OWN_DECODING: job.translations(test, job.decodings()[0]).read()["means"]}
            for test in scoring.tests
            if job.settings.env
        }
        own = (t.settings for t in row.trials if t.chosen and t.seed in (None, job.settings.seed))
        added = {"settings": next(own, {}), "test": tests, "episode_statistics": played}
        return _RUN.validate_python(job.summary.read() | added)

    def test_results(test: TestSet) -> TestResults:
        known, way = outcomes[test.label], start.decodings()[0]
        about = [start.statistics(test, way, each).read()["about"] for each in scoring.metrics]
        about += [{"signature": start.payment, "higher_is_better": True}] * has_returns
        metrics = {
            name: MetricResults(**about[place], variants=_compact(known.column(place)))
            for place, name in enumerate(names)
        }
        texts = known.column(-1) if plan.entry.translations else None
        return TestResults(
            sentences=len(test.corpus), digest=test.corpus.digest, metrics=metrics, texts=texts
        )

    collected = tuple(
        replace(
            row,
            runs=tuple(run_of(row, job) for job in jobs),
            examples=_examples(jobs[0], start, examples) if jobs and row.role == "method" else (),
        )
        for row, jobs in rows
    )
    return TaskResults(
        label=plan.label,
        track=plan.entry.track,
        rows=collected,
        tests={test.label: test_results(test) for test in scoring.tests},
        leaks=plan.leaks,
        env=plan.entry.env,
        question=plan.entry.question,
        ranked_by=RETURN if has_returns and start.select_by == "reward" else "bleu",
    )


def _are_paid_alike(jobs: list[Job]) -> bool:
    """Whether the returns of these jobs can be compared. Older runs stored only their mean."""
    files = (job.translations(t, job.decodings()[0]) for job in jobs for t in job.scoring.tests)
    return len({job.payment for job in jobs}) == 1 and all(f.read().get("returns") for f in files)


def _compact(variants: list[list[tuple[float, ...]]]) -> list[list[list[float]]]:
    """Write whole numbers as integers, which take less room in JSON."""
    return [[[int(x) if x % 1 == 0 else x for x in row] for row in rows] for rows in variants]


def _examples(job: Job, start: Job, count: int) -> tuple[Example, ...]:
    """Sentences of the first test set that changed, with the warm start decoded alike."""
    test, bleu, own = job.scoring.tests[0], job.scoring.metrics[0], job.decodings()[0]
    sides = (start, own if own in start.decodings() else start.decodings()[0]), (job, own)

    def last(file: Any) -> Any:
        return file.read()["last"]

    before, after = (last(each.translations(test, way)) for each, way in sides)
    rows = (np.array(last(each.statistics(test, way, bleu))) for each, way in sides)
    old, new = map(Bleu().sentence_score, rows)
    rose, fell = (_spread(moved.nonzero()[0].tolist(), count) for moved in (new > old, new < old))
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


def _spread(indices: list[int], count: int) -> list[int]:
    """Pick evenly over the corpus, since the largest changes would not be typical."""
    count = min(count, len(indices))
    return [indices[len(indices) * (2 * k + 1) // (2 * count)] for k in range(count)]
