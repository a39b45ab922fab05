"""A benchmark's folder: who may write to it, and saving results without losing earlier ones."""

import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mtgym.bench.plan.tasks import Plan
from mtgym.bench.plan.upgrade import FORMAT_FILE, LATEST_CONFIG, is_format_1
from mtgym.bench.results import Results
from mtgym.bench.results.merging import merge
from mtgym.bench.results.storage import FILE_NAME, load_results, save_results
from mtgym.errors import MtgymError, require, warn
from mtgym.files import check_format, write_atomically
from mtgym.training.runs.run_folder import locked

RUNS = "runs"
_FORMAT_VERSION = 2
_EARLIER = "earlier"
_WORK_PER_SAVE = 10  # unfinished results wait this many times as long as saving them took


@contextmanager
def claimed(out: Path, plan: Plan) -> Iterator[None]:
    """Hold the folder against other commands, and record the configuration in it."""
    _require_own(out, plan)
    runs = out / RUNS
    with locked(runs / ".lock", f"running a benchmark in {out}"):
        if (stamp := runs / FORMAT_FILE).exists():
            found = stamp.read_text("ascii", "replace").strip()
            check_format(stamp, int(found) if found.isdecimal() else found, _FORMAT_VERSION)
        elif not is_format_1(runs):
            write_atomically(stamp, f"{_FORMAT_VERSION}\n".encode())
        write_atomically(runs / LATEST_CONFIG, plan.text.encode())
        yield


def _require_own(out: Path, plan: Plan) -> None:
    """Refuse a folder that holds other files, or results that no runs in it could make again."""
    require(not out.is_file(), f"{out} is a file. A benchmark needs a folder.")
    if (out / RUNS / LATEST_CONFIG).is_file():
        return
    if (out / FILE_NAME).exists():
        require(
            plan.shipped is not None and load_results(out).config == plan.shipped.config,
            f"{out} holds results without their runs, which would be lost. Choose a new folder.",
        )
        return
    visible = (path for path in out.rglob("*") if not path.name.startswith("."))
    own = out / RUNS, out / RUNS / FORMAT_FILE
    require(all(path in own for path in visible), f"{out} is not empty. Choose a new folder.")


class Saver:
    """Saves the results as runs finish. The folder's earlier results are set aside first."""

    def __init__(self, out: Path, gather: Callable[[], Results], shipped: Results | None) -> None:
        self._out, self._gather, self._shipped = out, gather, shipped
        self._next_save = 0.0
        self._earlier: Path | None = None
        self.has_saved = False

    def save_if_due(self) -> None:
        if (started := time.monotonic()) >= self._next_save:
            self._write(self._gather(), hurried=True)
            self._next_save = started + _WORK_PER_SAVE * (time.monotonic() - started)

    def save(self) -> None:
        results = self._gather()
        if self._shipped:
            both = merge(self._shipped, results)
            results = replace(both, config=results.config, failures=results.failures)
        self._write(results, hurried=False)
        if self._earlier and _adds_nothing(self._earlier, self._out):
            shutil.rmtree(self._earlier)
            with suppress(OSError):  # it holds others
                self._earlier.parent.rmdir()
        elif self._earlier:
            warn(f"The results that were here before are kept in {self._earlier}.")

    def _write(self, results: Results, *, hurried: bool) -> None:
        if not (results.tasks or results.failures):
            return
        if not self.has_saved and (self._out / FILE_NAME).exists():
            folders = (self._out / _EARLIER / str(number) for number in itertools.count(1))
            self._earlier = next(each for each in folders if not each.exists())
            self._earlier.mkdir(parents=True)
            write_atomically(self._earlier / FILE_NAME, (self._out / FILE_NAME).read_bytes())
        self.has_saved = True
        save_results(results, self._out, hurried=hurried)


def _adds_nothing(earlier: Path, out: Path) -> bool:
    """Whether the earlier results are of the same configuration, and all among the new ones."""
    if (earlier / FILE_NAME).read_bytes() == (out / FILE_NAME).read_bytes():
        return True
    with suppress(MtgymError):  # they differ in code or data, or cannot be read
        old, new = load_results(earlier), load_results(out)
        return old.config == new.config and merge(new, old).tasks == new.tasks
    return False
