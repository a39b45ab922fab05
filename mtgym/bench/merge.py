"""Joining the results of one configuration that were made apart, as under different seeds."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from mtgym.bench.results import Results, Row, Run, TaskResults, Variants
from mtgym.errors import require

_Labelled = TypeVar("_Labelled", Row, TaskResults)


def merge(first: Results, second: Results) -> Results:
    """All the tasks, rows and seeds of both. A run that both have is taken from the first."""
    _require_same("The results", first, second, "decodings", "select_by")
    tasks = _by_label(first.tasks, second.tasks, _merge_tasks)
    still_failed = any(row.failed_seeds for task in tasks for row in task.rows)
    versions = {
        name: " and ".join(_union([each.versions.get(name, "none")] for each in (first, second)))
        for name in first.versions
    }
    return replace(
        first,
        config="\n# Merged with:\n".join(_union([[first.config], [second.config]])),
        versions=versions,
        seeds=_union([first.seeds, second.seeds]),
        baseline=first.baseline or second.baseline,
        logged=_union([first.logged, second.logged]),
        failures=first.failures | second.failures if still_failed else {},
        tasks=tasks,
    )


def _merge_tasks(first: TaskResults, second: TaskResults) -> TaskResults:
    _require_same(first.label, first, second, "track")
    require(
        _described(first) == _described(second),
        f"Cannot merge: {first.label} has other test sets or metrics in the two results.",
    )
    variants = {
        (label, name): Variants(test.sentences)
        for label, test in first.tests.items()
        for name in test.metrics
    }

    def renumbered(task: TaskResults, run: Run) -> Run:
        def numbers(test: str, decoding: str, checkpoint: str) -> dict[str, list[int]]:
            return {
                name: variants[test, name].number(
                    task.statistics(run, test, decoding, checkpoint, name).tolist()
                )
                for name in task.tests[test].metrics
            }

        tests = {
            test: {way: {each: numbers(test, way, each) for each in ways[way]} for way in ways}
            for test, ways in run.test.items()
        }
        return replace(run, test=tests)

    ours, theirs = (
        [replace(row, runs=tuple(renumbered(task, run) for run in row.runs)) for row in task.rows]
        for task in (first, second)
    )
    tests = {
        label: replace(
            test,
            metrics={
                name: replace(metric, variants=variants[label, name].listed())
                for name, metric in test.metrics.items()
            },
        )
        for label, test in first.tests.items()
    }
    rows = _by_label(ours, theirs, _merge_rows)
    return replace(first, rows=rows, tests=tests, leaks=_union([first.leaks, second.leaks]))


def _merge_rows(first: Row, second: Row) -> Row:
    if first.runs and second.runs:
        _require_same(first.label, first, second, "method", "settings", "budget")
        require(
            first.identity == second.identity,
            f"Cannot merge: {first.label} was run with other code or other data.",
        )
    runs: dict[int, Run] = {}
    for run in (*first.runs, *second.runs):
        kept = runs.setdefault(run.seed, run)
        if first.role == "start":  # it is decoded as each tuned run is, which may differ
            both = {test: run.test[test] | kept.test[test] for test in kept.test}
            require(
                all(both[test] == kept.test[test] | run.test[test] for test in both),
                "Cannot merge: the two warm starts translate differently. Give both one init.",
            )
            runs[run.seed] = replace(kept, test=both)
    failed = tuple(sorted({*first.failed_seeds, *second.failed_seeds} - runs.keys()))
    merged = () if failed else tuple(runs.values())
    return replace(first if first.runs else second, runs=merged, failed_seeds=failed)


def _described(task: TaskResults) -> dict[str, Any]:
    return {
        label: (
            test.sentences,
            test.digest,
            {n: each.signature for n, each in test.metrics.items()},
        )
        for label, test in task.tests.items()
    }


def _by_label(
    first: Iterable[_Labelled],
    second: Iterable[_Labelled],
    join: Callable[[_Labelled, _Labelled], _Labelled],
) -> tuple[_Labelled, ...]:
    found = {each.label: each for each in first}
    for each in second:
        found[each.label] = join(found[each.label], each) if each.label in found else each
    return tuple(found.values())


def _union(lists: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(each for values in lists for each in values))


def _require_same(what: str, first: object, second: object, *names: str) -> None:
    for name in names:
        ours, theirs = getattr(first, name), getattr(second, name)
        require(ours == theirs, f"Cannot merge. {what}: {name} is {ours!r} and {theirs!r}.")
