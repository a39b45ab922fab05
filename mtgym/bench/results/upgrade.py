"""Bringing results that an earlier release stored up to the current format."""

from typing import Any

from mtgym.bench.results import FORMAT_VERSION
from mtgym.bench.results.outcomes import Outcomes

_FORMAT_1_COLUMNS = {"bleu": slice(0, 10), "chrf": slice(10, 28), "ter": slice(28, 30)}


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content in the current format. Format 3 only added fields that have defaults."""
    if content["format"] == 1:
        content = _from_format_1(content)
    if content["format"] < 4:
        content = _from_format_3(content)
    return content | {"format": FORMAT_VERSION}


def _from_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Each metric has indices of its own, and all seeds of a row share their settings."""
    if '\ntitle = "The suite core, version 1"\n' in old["config"]:
        old["suite"] = "core, version 1"
    for task in old["tasks"]:
        for row in task["rows"]:
            for trial in row["trials"]:
                if trial["dev_score"] is not None:
                    trial["chosen"] = trial["settings"].items() <= row["settings"].items()
            chosen: Any = next((t["settings"] for t in row["trials"] if t.get("chosen")), {})
            row["runs"] = [run | {"settings": chosen} for run in row["runs"]]
        for label, test in task["tests"].items():
            metrics, outcomes = test["metrics"], Outcomes(test["sentences"])
            for run in (run for row in task["rows"] for run in row["runs"]):
                for checkpoints in run["test"][label].values():
                    for name, indices in checkpoints.items():
                        checkpoints[name] = outcomes.number(*(indices[each] for each in metrics))
            for place, metric in enumerate(metrics.values()):
                pairs = zip(metric["variants"], outcomes.column(place), strict=True)
                metric["variants"] = [[rows[i] for i in indices] for rows, indices in pairs]
    return old


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """It has one test set, widths for decodings, and its three metrics in one row."""

    def beam(width: int | str) -> str:
        return "greedy" if int(width) == 1 else f"beam({width})"

    for task in old["tasks"]:
        variants, signatures = task.pop("variants"), task.pop("signatures")
        metrics = {
            name: {
                "signature": signatures[name],
                "higher_is_better": name != "ter",
                "variants": [[row[columns] for row in rows] for rows in variants],
            }
            for name, columns in _FORMAT_1_COLUMNS.items()
        }
        task["tests"] = {"test": {"sentences": len(variants), "digest": "", "metrics": metrics}}
        for row in task["rows"]:
            row["failed_seeds"] = [] if row["runs"] else old["seeds"]
            for trial in row["trials"]:
                trial["dev_score"] = trial.pop("dev_bleu")
            for run in row["runs"]:
                run["own_decoding"] = (tuned := run.pop("tuned_beam")) and beam(tuned)
                decodings = {
                    beam(width): {name: dict.fromkeys(metrics, each) for name, each in part.items()}
                    for width, part in run["test"].items()
                }
                run["test"] = {"test": decodings}
    old["decodings"] = list(map(beam, old.pop("beams")))
    return old
