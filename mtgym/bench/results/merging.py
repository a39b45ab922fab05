"""Joining the results of one configuration that were made apart, as under different seeds."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import getitem
from typing import Any, TypeVar

from mtgym.bench.results import Results, Row, Run, TaskResults
from mtgym.errors import require

_Labelled = TypeVar("_Labelled", Row, TaskResults)


def merge(first: Results, second: Results) -> Results:
    """All the tasks, rows and seeds of both. A run that both have is taken from the first."""
    _require_same("The results", first, second, "decodings", "select_by", "gold")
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
        curve=first.curve or second.curve,
        logged=_union([first.logged, second.logged]),
        failures=first.failures | second.failures if still_failed else {},
        tasks=tasks,
    )


def _merge_tasks(first: TaskResults, second: TaskResults) -> TaskResults:
    _require_same(first.label, first, second, "track", "env")
    ours, theirs = ({label: t.identity for label, t in e.tests.items()} for e in (first, second))
    require(
        ours == theirs,
        f"Cannot merge: {first.label} has other test sets or metrics in the two results.",
    )
    tests, places = {}, {}
    for label, test in first.tests.items():
        metrics = {}
        for name, metric in test.metrics.items():
            others = second.tests[label].metrics[name].variants
            variants, places[label, name] = _joined(metric.variants, others)
            metrics[name] = replace(metric, variants=variants)
        tests[label] = replace(test, metrics=metrics)

    def renumbered(run: Run) -> Run:
        def numbers(test: str, old: dict[str, list[int]]) -> dict[str, list[int]]:
            return {name: list(map(getitem, places[test, name], old[name])) for name in old}

        moved = {
            test: {
                way: {each: numbers(test, ways[way][each]) for each in ways[way]} for way in ways
            }
            for test, ways in run.test.items()
        }
        return replace(run, test=moved)

    added = [replace(row, runs=tuple(map(renumbered, row.runs))) for row in second.rows]
    rows = _by_label(first.rows, added, _merge_rows)
    return replace(first, rows=rows, tests=tests, leaks=_union([first.leaks, second.leaks]))


def _joined(ours: Any, theirs: Any) -> tuple[Any, list[list[int]]]:
    """Each sentence's variants of both, and the new number of each of `theirs`."""
    variants, places = [], []
    for own, other in zip(ours, theirs, strict=True):
        known = {tuple(row): number for number, row in enumerate(own)}
        places.append([known.setdefault(tuple(row), len(known)) for row in other])
        variants.append(list(map(list, known)))
    return variants, places


def _merge_rows(first: Row, second: Row) -> Row:
    if first.runs and second.runs:
        _require_same(first.label, first, second, "method", "settings", "budget", "uses_teacher")
        require(
            first.identity == second.identity or first.role == "start",
            f"Cannot merge: {first.label} was run with other code or other data.",
        )
    # Another processor may round otherwise, and change a few of its translations.
    is_same_file = bool(first.identity) and first.identity == second.identity
    runs: dict[int, Run] = {}
    for run in (*first.runs, *second.runs):
        kept = runs.setdefault(run.seed, run)
        if first.role == "start":  # it is decoded as each tuned run is, which may differ
            both = {test: run.test[test] | kept.test[test] for test in kept.test}
            require(
                is_same_file
                or all(both[test] == kept.test[test] | run.test[test] for test in both),
                "Cannot merge: the two warm starts translate differently. Give both one init.",
            )
            runs[run.seed] = replace(kept, test=both)
    failed = tuple(sorted({*first.failed_seeds, *second.failed_seeds} - runs.keys()))
    merged = () if failed else tuple(runs.values())
    return replace(first if first.runs else second, runs=merged, failed_seeds=failed)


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
