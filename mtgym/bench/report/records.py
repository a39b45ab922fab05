"""The report's figures unrounded, as flat records for CSV and JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean
from typing import Any

from mtgym.bench.report.analysis import Entry, Section, width_of
from mtgym.bench.report.pairs import pairs_of
from mtgym.bench.results import CHECKPOINTS, Results, spelled

Record = dict[str, Any]


def records(results: Results, sections: list[Section]) -> dict[str, list[Record]]:
    finished = [(s, entry) for s in sections for entry in s.entries if entry.scored]
    rows = [(task, row) for task in results.tasks for row in task.rows]
    columns = [name for _, row in rows for run in row.runs for name in run.curve]
    return {
        "runs": [
            _place(section, entry, record)
            for section, entry in finished
            for record in _runs(section, entry)
        ],
        "scores": [
            _place(section, entry, record)
            for section, entry in finished
            for record in _scores(section, entry)
        ],
        "gains": [
            _place(section, entry, record)
            for section, entry in finished
            for record in _gains(entry)
        ],
        "pairs": [
            {
                "task": section.task.label,
                "method": pair.first.label,
                "against": pair.second.label,
                "beam": width_of(pair.first.decoding),
                "difference": pair.difference.mean,
                "margin": pair.difference.margin,
                "p": pair.difference.p,
                "p_holm": pair.holm,
                "test": section.test,
                "decoding": pair.first.decoding,
            }
            for section in sections
            for pair in pairs_of(section)
        ],
        "curves": [
            {"task": task.label, "method": row.label, "seed": run.seed}
            | dict.fromkeys(columns)
            | dict(zip(run.curve, point, strict=True))
            for task, row in rows
            for run in row.runs
            for point in zip(*run.curve.values(), strict=True)
        ],
        "logged": [
            {"task": task.label, "method": row.label, "name": name}
            | {"mean": fmean(run.logged[name] for run in row.runs if name in run.logged)}
            for task, row in rows
            for name in dict.fromkeys(name for run in row.runs for name in run.logged)
        ],
        "sentences": [
            {"task": task.label, "method": row.label, **asdict(example)}
            for task, row in rows
            for example in row.examples
        ],
    }


def _place(section: Section, entry: Entry, record: Record) -> Record:
    return {"task": section.task.label, **record, "test": section.test, "decoding": entry.decoding}


def _runs(section: Section, entry: Entry) -> Iterator[Record]:
    for number, run in enumerate(entry.row.runs):
        scores = {n: float(entry.scored["last", n].scores[number]) for n in section.metrics}
        record: Record = {"label": entry.row.label, "seed": run.seed}
        record |= {"test": section.test, "decoding": entry.decoding}
        record |= {name: scores[name] for name in ("bleu", "chrf")}
        record |= {unit: getattr(run, unit) for unit in ("episodes", "reward_calls", "seconds")}
        yield record | scores | {"own_decoding": int(entry.decodes_itself)}


def _scores(section: Section, entry: Entry) -> Iterator[Record]:
    for checkpoint in CHECKPOINTS:
        record: Record = {
            "method": entry.label,
            "beam": width_of(entry.decoding),
            "checkpoint": checkpoint,
            "role": entry.row.role,
            "sees": entry.sees,
            "settings": spelled(entry.row.settings),
            **dict(zip(("budget_unit", "budget"), entry.row.budget or (None, None), strict=True)),
        }
        for metric in section.metrics:
            score = entry.score(checkpoint, metric)
            record |= {
                metric: score.mean,
                f"{metric}_margin": score.margin,
                f"{metric}_by_seed": entry.scored[checkpoint, metric].scores.tolist(),
            }
        yield record | {
            "length_ratio": entry.length_ratio[checkpoint],
            "entropy": entry.entropy(checkpoint),
            **{
                unit: entry.spent(unit) for unit in ("steps", "episodes", "reward_calls", "seconds")
            },
        }


def _gains(entry: Entry) -> Iterator[Record]:
    for control, gains in entry.gains.items():
        for (checkpoint, metric), gain in gains.items():
            is_judged = entry.against.get(checkpoint) == control
            yield {
                "method": entry.label,
                "beam": width_of(entry.decoding),
                "checkpoint": checkpoint,
                "metric": metric,
                "control": control,
                "gain": gain.mean,
                "margin": gain.margin,
                "p": gain.p,
                "p_holm": entry.holm.get((checkpoint, metric)) if is_judged else None,
            }
