"""The report's figures unrounded, as flat records for CSV and JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from mtgym.bench.report.analysis import Section
from mtgym.bench.report.entries import Entry
from mtgym.bench.results import CHECKPOINTS, OWN_DECODING, spelled
from mtgym.bench.results.significance import Estimate, over_seeds
from mtgym.metrics.base import FloatArray

Record = dict[str, Any]


def records(sections: list[Section]) -> dict[str, list[Record]]:
    """Return the records of each CSV file, by its name."""
    finished = [(s, entry) for s in sections for entry in s.entries if entry.scored]
    tasks = {section.task.label: section.rows for section in sections}
    rows = [({"task": task, "method": row.label}, row) for task in tasks for row in tasks[task]]
    columns = dict.fromkeys(name for _, row in rows for run in row.runs for name in run.curve)
    return {
        "runs": [record for each in finished for record in _runs(*each)],
        "scores": [record for each in finished for record in _scores(*each)],
        "gains": [record for each in finished for record in _gains(*each)],
        "pairs": [record for section in sections for record in _pairs(section)],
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
        "tries": [
            place | asdict(each) | {"settings": spelled(each.settings)}
            for place, row in rows
            for each in row.trials
        ],
    }


def _on(section: Section, entry: Entry) -> Record:
    return {"test": section.test, "decoding": entry.decoding}


def _beside(record: Record, values: Record) -> Record:
    """Add values that a user named. One whose name is taken gets the prefix `episode_`."""
    return record | {"episode_" * (name in record) + name: each for name, each in values.items()}


def _tested(name: str, found: Estimate) -> Record:
    return {name: found.mean, "margin": found.margin, "p": found.p, "p_holm": found.holm}


def _pairs(section: Section) -> Iterator[Record]:
    for pair in (each for each in section.pairs if section.shows(each.first.row, each.second.row)):
        record = {"task": section.task.label, "method": pair.first.label}
        record |= {"against": pair.second.label} | _tested("difference", pair.difference)
        further = {"metric": section.task.ranked_by, "probability": pair.chance}
        yield record | _on(section, pair.first) | further


def _runs(section: Section, entry: Entry) -> Iterator[Record]:
    for number, run in enumerate(entry.row.runs):
        scores = {n: float(entry.scored["last", n].scores[number]) for n in section.metrics}
        record: Record = {"task": section.task.label, "label": entry.row.label, "seed": run.seed}
        record |= _on(section, entry) | {name: scores.get(name) for name in ("bleu", "chrf")}
        record |= {unit: getattr(run, unit) for unit in ("episodes", "reward_calls", "seconds")}
        record |= scores | {"own_decoding": int(run.own_decoding == OWN_DECODING)}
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
        if checkpoint == "last":
            record |= {"letters": entry.letters, "departure": entry.row.departure}
            if (means := entry.curve_means) is not None:
                record |= _over_seeds("dev_curve", means)
            for name, means in entry.statistics.items():
                record |= _over_seeds("episode_" * (name in record) + name, means)
        yield record


def _over_seeds(name: str, values: FloatArray) -> Record:
    found = over_seeds(values)
    return {name: found.mean, f"{name}_margin": found.margin, f"{name}_by_seed": values.tolist()}


def _gains(section: Section, entry: Entry) -> Iterator[Record]:
    for control, gains in entry.gains.items():
        for (checkpoint, metric), gain in gains.items():
            record = {"task": section.task.label, "method": entry.label, "checkpoint": checkpoint}
            record |= {"metric": metric, "control": control}
            yield record | _tested("gain", gain) | _on(section, entry)
