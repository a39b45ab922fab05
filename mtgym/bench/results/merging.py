"""Joining the results of one configuration that were made apart, as under different seeds."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import getitem
from typing import Any, TypeVar

from mtgym.bench.results import Results, Row, Run, TaskResults, TestResults
from mtgym.errors import require

CONFIG_SEPARATOR = "\n# Merged with:\n"
_Labelled = TypeVar("_Labelled", Row, TaskResults)


def merge(first: Results, second: Results) -> Results:
    """All the tasks, rows and seeds of both. A run that both have is taken from the first."""
    require(
        len({first.suite, second.suite} - {""}) < 2,
        f"Cannot merge results of the suites {first.suite!r} and {second.suite!r}: versions are "
        "never mixed, since their tasks and rules differ.",
    )
    _require_same("The results", first, second, "decodings", "select_by", "gold")
    tasks = _by_label(first.tasks, second.tasks, _merge_tasks)
    still_failed = any(row.failed_seeds for task in tasks for row in task.rows)
    versions = {
        name: " and ".join(_union([each.versions.get(name, "none")] for each in (first, second)))
        for name in first.versions
    }
    return replace(
        first,
        suite=first.suite or second.suite,
        config=CONFIG_SEPARATOR.join(_union([[first.config], [second.config]])),
        versions=versions,
        seeds=_union([first.seeds, second.seeds]),
        baseline=first.baseline or second.baseline,
        curve=first.curve or second.curve,
        logged=_union([first.logged, second.logged]),
        failures=first.failures | second.failures if still_failed else {},
        tasks=tasks,
    )


def _merge_tasks(first: TaskResults, second: TaskResults) -> TaskResults:
    _require_same(first.label, first, second, "track", "env", "ranked_by")
    ours, theirs = ({label: t.identity for label, t in e.tests.items()} for e in (first, second))
    require(
        ours == theirs,
        f"Cannot merge: {first.label} has other test sets or metrics in the two results.",
    )
    tests, places = {}, {}
    for label, test in first.tests.items():
        tests[label], places[label] = _joined(test, second.tests[label])

    def renumbered(run: Run) -> Run:
        def numbers(test: str, old: dict[str, list[int]]) -> dict[str, list[int]]:
            shared = list(map(getitem, places[test], old["bleu"]))
            return dict.fromkeys(old, shared)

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


def _joined(ours: TestResults, theirs: TestResults) -> tuple[TestResults, list[list[int]]]:
    """Return each sentence's outcomes of both, and the new number of each of `theirs`."""
    require(
        (ours.texts is None) == (theirs.texts is None),
        "Cannot merge: only one of the results keeps its translations. Give both one setting.",
    )

    def columns(test: TestResults) -> list[Any]:
        return [
            *(test.metrics[name].variants for name in ours.metrics),
            *filter(None, [test.texts]),
        ]

    joined, places = [[list(rows) for rows in column] for column in columns(ours)], []
    sentences = (zip(*each, strict=True) for each in (joined, columns(theirs)))
    for own, other in zip(*sentences, strict=True):
        known, numbers = list(zip(*own, strict=True)), []
        for outcome in zip(*other, strict=True):
            if outcome not in known:
                known.append(outcome)
                for rows, value in zip(own, outcome, strict=True):
                    rows.append(value)
            numbers.append(known.index(outcome))
        places.append(numbers)
    pairs = zip(ours.metrics.items(), joined, strict=False)
    metrics = {name: replace(metric, variants=rows) for (name, metric), rows in pairs}
    return replace(ours, metrics=metrics, texts=ours.texts and joined[-1]), places


def _merge_rows(first: Row, second: Row) -> Row:
    settings = (first if first.runs else second).settings
    if first.runs and second.runs:
        _require_same(first.label, first, second, "method", "budget", "uses_teacher")
        _require_same(first.label, _shared_part(first), _shared_part(second), "settings")
        settings = {name: v for name, v in settings.items() if (name, v) in second.settings.items()}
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
    row, other = (first, second) if first.runs else (second, first)
    # A seed's tries come from the results that gave its run.
    added = {run.seed for run in other.runs} - {run.seed for run in row.runs}
    trials = (
        *(each for each in row.trials if each.seed not in added),
        *(each for each in other.trials if each.seed in added),
    )
    return replace(row, settings=settings, trials=trials, runs=merged, failed_seeds=failed)


def _shared_part(row: Row) -> Row:
    """Return the row without the settings that each seed chooses for itself."""
    own = {name for each in row.trials if each.seed is not None for name in each.settings}
    return replace(row, settings={name: v for name, v in row.settings.items() if name not in own})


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
