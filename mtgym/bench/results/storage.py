"""`results.json.xz`: writing it, and opening it in every format that a release has written."""

import json
import lzma
from functools import reduce
from pathlib import Path
from typing import Any

from mtgym.bench.results.merging import merge
from mtgym.bench.results.schema import FORMAT_VERSION, Results
from mtgym.bench.table_types import typed
from mtgym.errors import MtgymError, require
from mtgym.files import check_format, write_atomically

FILE_NAME = "results.json.xz"
_FORMAT_1_COLUMNS = {"bleu": slice(0, 10), "chrf": slice(10, 28), "ter": slice(28, 30)}


def load_results(path: str | Path, *others: str | Path) -> Results:
    """Open a benchmark's folder or its `results.json.xz`. Several are merged into one."""
    return reduce(merge, (_load(Path(each).expanduser()) for each in (path, *others)))


def save_results(results: Results, folder: Path, *, hurried: bool = False) -> None:
    def plain(value: Any) -> Any:
        return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)

    content = json.dumps(results, separators=(",", ":"), default=plain).encode()
    write_atomically(folder / FILE_NAME, lzma.compress(content, preset=0 if hurried else 6))


def save_anew(results: Results, folder: Path) -> None:
    """Save them in a folder that holds no results, or the very same."""
    if (folder / FILE_NAME).exists():
        require(_load(folder) == results, f"{folder} holds results. Choose a new folder.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    save_results(results, folder)


def _load(given: Path) -> Results:
    path = given if given.is_file() else given / FILE_NAME
    require(path.is_file(), f"No {FILE_NAME} in {given}. `mtgym bench` writes it as runs finish.")
    try:
        content = json.loads(lzma.decompress(path.read_bytes()))
        found = content["format"]
    except (lzma.LZMAError, ValueError, KeyError, TypeError) as error:
        raise MtgymError(f"{path} is damaged ({error}).") from error
    check_format(path, found, FORMAT_VERSION)
    try:
        return typed(_from_format_1(content) if found == 1 else content, Results, "")
    except (MtgymError, KeyError, TypeError, AttributeError) as error:
        raise MtgymError(f"{path} is damaged: {error}") from error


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
    return old | {"format": FORMAT_VERSION}
