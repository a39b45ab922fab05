"""The report's figures unrounded, as flat records for CSV and JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mtgym.bench.report.analysis import Entry, Section
from mtgym.bench.report.leaderboard import Leaderboard
from mtgym.bench.report.pairs import Pair, pairs_of
from mtgym.bench.results import CHECKPOINTS, spelled
from mtgym.bench.results.significance import over_seeds
from mtgym.metrics.base import FloatArray

Record = dict[str, Any]


def records(sections: list[Section], boards: list[Leaderboard]) -> dict[str, list[Record]]:
    """Return the records of each CSV file, by its name."""
    finished = [(s, entry) for s in sections for entry in s.entries if entry.scored]
    tasks = {section.task.label: section.rows for section in sections}
    rows = [({"task": task, "method": row.label}, row) for task in tasks for row in tasks[task]]
    columns = dict.fromkeys(name for _, row in rows for run in row.runs for name in run.curve)
    groups = [(b, scope, group) for b in boards for scope in b.scopes for group in b.groups]
    return {
        "runs": [record for each in finished for record in _runs(*each)],
        "scores": [record for each in finished for record in _scores(*each)],
        "gains": [record for each in finished for record in _gains(*each)],
        "pairs": [
            {"task": section.task.label, **_pair(pair, "difference"), **_on(section, pair.first)}
            for section in sections
            for pair in pairs_of(section)
        ],
        "curves": [
            _beside(place | {"seed": run.seed}, columns | dict(zip(run.curve, point, strict=True)))
            for place, row in rows
            for run in row.runs
            for point in zip(*run.curve.values(), strict=True)
        ],
        "logged": [
            place | {"name": name, "mean": mean}
            for place, row in rows
            for name, mean in row.logged.items()
        ],
        "sentences": [place | asdict(example) for place, row in rows for example in row.examples],
        "shares": [
            {"task": scope, "decoding": board.decoding, "method": label}
            | {"share": share.mean, "margin": share.margin}
            for board, scope, group in groups
            for label in board.groups[group]
            if (share := board.share(scope, label))
        ],
        "duels": [
            {"task": scope, "decoding": board.decoding, **_pair(pair, "share")}
            | {"probability": board.chance(scope, *pair.labels)}
            for board, scope, group in groups
            for pair in board.pairs[scope, group]
        ],
    }


def _on(section: Section, entry: Entry) -> Record:
    return {"test": section.test, "decoding": entry.decoding}


def _beside(record: Record, values: Record) -> Record:
    """Add values that a user named. One whose name is taken gets the prefix `episode_`."""
    return record | {"episode_" * (name in record) + name: each for name, each in values.items()}


def _pair(pair: Pair, unit: str) -> Record:
    (first, second), found = pair.labels, pair.difference
    figures = {unit: found.mean, "margin": found.margin, "p": found.p, "p_holm": pair.holm}
    return {"method": first, "against": second, **figures}


def _runs(section: Section, entry: Entry) -> Iterator[Record]:
    for number, run in enumerate(entry.row.runs):
        scores = {n: float(entry.scored["last", n].scores[number]) for n in section.metrics}
        record: Record = {"task": section.task.label, "label": entry.row.label, "seed": run.seed}
        record |= _on(section, entry) | {name: scores[name] for name in ("bleu", "chrf")}
        record |= {unit: getattr(run, unit) for unit in ("episodes", "reward_calls", "seconds")}
        record |= scores | {"own_decoding": int(entry.decodes_itself)}
        yield _beside(record, {n: float(each[number]) for n, each in entry.statistics.items()})


def _scores(section: Section, entry: Entry) -> Iterator[Record]:
    for checkpoint in CHECKPOINTS:
        record: Record = {
            "task": section.task.label,
            "method": entry.label,
            "checkpoint": checkpoint,
            "role": entry.row.role,
            "sees": entry.sees,
            "settings": spelled(entry.row.settings),
            **dict(zip(("budget_unit", "budget"), entry.row.budget or (None, None), strict=True)),
        }
        for metric in section.metrics:
            record |= _over_seeds(metric, entry.scored[checkpoint, metric].scores)
        record |= {
            "length_ratio": entry.length_ratio[checkpoint],
            "entropy": entry.entropy(checkpoint),
            **{u: entry.spent(u) for u in ("steps", "episodes", "reward_calls", "seconds")},
            **_on(section, entry),
        }
        for name, means in entry.statistics.items() if checkpoint == "last" else ():
            record |= _over_seeds("episode_" * (name in record) + name, means)
        yield record


def _over_seeds(name: str, values: FloatArray) -> Record:
    found = over_seeds(values)
    return {name: found.mean, f"{name}_margin": found.margin, f"{name}_by_seed": values.tolist()}


def _gains(section: Section, entry: Entry) -> Iterator[Record]:
    for control, gains in entry.gains.items():
        for (checkpoint, metric), gain in gains.items():
            is_judged = entry.against.get(checkpoint) == control
            yield {
                "task": section.task.label,
                "method": entry.label,
                "checkpoint": checkpoint,
                "metric": metric,
                "control": control,
                "gain": gain.mean,
                "margin": gain.margin,
                "p": gain.p,
                "p_holm": entry.holm.get((checkpoint, metric)) if is_judged else None,
                **_on(section, entry),
            }
