"""Saving and opening `results.json.xz`, the file to publish.

It holds no text that may quote a test set, unless a task asks to keep its translations. Such text
goes to `runs/unpublished.json`, and is joined to the results again wherever that file is at hand.
"""

import gc
import hashlib
import json
import lzma
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mtgym.bench.results import CHECKPOINTS, FORMAT_VERSION, Example, Results, Run, TaskResults
from mtgym.bench.results.merging import merge
from mtgym.bench.results.upgrade import upgraded
from mtgym.errors import MtgymError, require
from mtgym.files import check_format, write_atomically

FILE_NAME = "results.json.xz"
_UNPUBLISHED = "runs/unpublished.json"
_WITHHELD = "The message is left out, since it may quote a test sentence."


@dataclass(frozen=True)
class _Quotations:
    """The parts of the results that may quote a test set."""

    failures: dict[str, str]
    examples: dict[str, dict[str, tuple[Example, ...]]]
    """By task and row."""
    belongs_to: str = ""
    """A hash of the results file."""
    format: int = 1

    def put_into(self, results: Results) -> Results:
        def filled(task: TaskResults) -> TaskResults:
            own = self.examples.get(task.label, {})
            rows = (replace(row, examples=own.get(row.label, ())) for row in task.rows)
            return replace(task, rows=tuple(rows))

        return replace(results, failures=self.failures, tasks=tuple(map(filled, results.tasks)))


def load_results(path: str | Path, *others: str | Path) -> Results:
    """Open a benchmark's folder or its `results.json.xz`. Several are merged into one."""
    return reduce(merge, (_load(Path(each).expanduser()) for each in (path, *others)))


def without_sentences(results: Results) -> Results:
    """Return the results without the changed sentences and the messages of failed runs."""
    return _Quotations(dict.fromkeys(results.failures, _WITHHELD), {}).put_into(results)


def save_results(results: Results, folder: Path, *, hurried: bool = False) -> None:
    """Save results in their benchmark's folder. `hurried` compresses them less."""
    content = _compressed(without_sentences(results), hurried)
    examples = {t.label: {row.label: row.examples for row in t.rows} for t in results.tasks}
    quotations = _Quotations(results.failures, examples, hashlib.sha256(content).hexdigest())
    (folder / _UNPUBLISHED).parent.mkdir(exist_ok=True)
    write_atomically(folder / _UNPUBLISHED, _as_json(quotations))
    write_atomically(folder / FILE_NAME, content)


def save_anew(results: Results, folder: Path, *, hurried: bool = True) -> None:
    """Save results as they are, in a folder that holds none or the very same."""
    if (folder / FILE_NAME).exists():
        require(_load(folder) == results, f"{folder} holds other results. Choose a new folder.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FILE_NAME, _compressed(results, hurried))


def _compressed(results: Results, hurried: bool) -> bytes:
    """Return a results file. A hurried one is half as large again, and takes a tenth as long."""
    return lzma.compress(_as_json(results), preset=1 if hurried else 6)


def _as_json(value: Results | _Quotations) -> bytes:
    def plain(part: Any) -> Any:
        if is_dataclass(part):
            values = {each.name: getattr(part, each.name) for each in fields(part)}
            return values | {"test": _packed(part)} if isinstance(part, Run) else values
        return str(part)

    return json.dumps(value, separators=(",", ":"), default=plain).encode()


def _packed(run: Run) -> dict[str, Any]:
    """Return a run's indices once for all metrics, and those of `best` only if they differ."""

    def kept(last: list[int], best: list[int]) -> dict[str, list[int]]:
        return {"last": last} if best == last else {"last": last, "best": best}

    return {
        test: {way: kept(each["last"]["bleu"], each["best"]["bleu"]) for way, each in ways.items()}
        for test, ways in run.test.items()
    }


def _unpacked(content: dict[str, Any]) -> dict[str, Any]:
    """Undo `_packed` for each run."""
    for task in content["tasks"]:
        for run in (run for row in task["rows"] for run in row["runs"]):
            for test, ways in run["test"].items():
                metrics = task["tests"][test]["metrics"]
                for way, each in ways.items():
                    both = {"best": each["last"]} | each
                    ways[way] = {name: dict.fromkeys(metrics, both[name]) for name in CHECKPOINTS}
    return content


def _load(given: Path) -> Results:
    path = given if given.is_file() else given / FILE_NAME
    require(path.is_file(), f"No {FILE_NAME} in {given}. `mtgym bench` writes it as runs finish.")
    packed = path.read_bytes()
    try:
        content = _parsed(lzma.decompress(packed))
        check_format(path, content["format"], FORMAT_VERSION)
        results = TypeAdapter(Results).validate_python(_unpacked(upgraded(content)))
        if (path := path.parent / _UNPUBLISHED).is_file():
            quotations = TypeAdapter(_Quotations).validate_python(_parsed(path.read_bytes()))
            if quotations.belongs_to == hashlib.sha256(packed).hexdigest():
                return quotations.put_into(results)
        return results
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise MtgymError(f"{path} is damaged ({place}: {first['msg']}).") from error
    except MtgymError:
        raise
    except (lzma.LZMAError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise MtgymError(f"{path} is damaged ({error}).") from error


def _parsed(text: bytes) -> Any:
    """Parse JSON without the collector of reference cycles, which its million lists would slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return json.loads(text)
    finally:
        if was_enabled:
            gc.enable()
