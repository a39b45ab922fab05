"""`mtgym bench`."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from tyro.conf import Positional

from mtgym.bench.plan.config import read_text
from mtgym.bench.plan.jobs import ScriptJob
from mtgym.bench.plan.tasks import Plan, make_plan
from mtgym.bench.report.writer import require_ours
from mtgym.bench.results import Results, spelled
from mtgym.bench.results.storage import save_anew
from mtgym.bench.run.folder import RUNS
from mtgym.bench.run.scheduler import Watcher
from mtgym.bench.run.stages import rehearse_plan, run_plan
from mtgym.bench.run.workers import Failure, places
from mtgym.bench.suite import Suite, entry_for
from mtgym.cli import parse
from mtgym.cli.report import report
from mtgym.data import printable
from mtgym.errors import MtgymError, require


@dataclass(frozen=True, kw_only=True)
class Options:
    """Run a grid of methods and seeds beside their controls, and write the report."""

    config: Positional[Path | None] = None
    """A TOML file, such as benchmarks/quick.toml. With --suite it has only [[methods]] tables."""
    out: Path | None = None
    """The benchmark's folder. Work that it already holds is not done again."""
    suite: str | None = None
    """Rank your entrants among the shipped results of this suite: core."""
    method: tuple[str, ...] = ()
    """An entrant of the suite: FILE.py:CLASS, a script's FILE.py:FUNCTION, or a method's name."""
    smoke: bool = False
    """Only try the entrants briefly on each track of the suite. Nothing is ranked or written."""
    workers: int | None = None
    """Local processes, of one thread each. By default one for each core, or for each GPU."""
    ray: str | None = None
    """Use the running Ray cluster at HOST:PORT, or auto, in place of local processes."""
    task: tuple[str, ...] = ()
    """Run only the task, or the suite's track, with this label. May be repeated."""
    only: tuple[str, ...] = ()
    """Run only the row with this label. May be repeated."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "bench", arguments)
    is_entry = bool(options.config or options.method)
    require(bool(options.suite or options.config), "Name a configuration file, or --suite core.")
    require(bool(options.suite) or not options.method, "--method enters a suite: add --suite core.")
    require(not (options.suite and options.only), "A suite trains only your entrants: drop --only.")
    if options.smoke:
        require(bool(options.suite) and is_entry, "--smoke needs --suite core and an entrant.")
        with tempfile.TemporaryDirectory() as folder:
            _tried_out(_entry_plan(options, Path(folder)), options)
        return
    if options.out is None:
        raise MtgymError("Name a folder for the results: --out.")
    out, entrants = options.out.expanduser().resolve(), list[str]()
    if options.config and not options.suite:
        plan = make_plan(options.config.expanduser(), out / RUNS, options.task, options.only)
        results = run_with_progress(plan, out, options.workers, options.ray)
    elif is_entry:
        plan = _tried_out(_entry_plan(options, out), options)
        entrants = list(dict.fromkeys(row.label for task in plan.tasks for row in task.rows))
        results = run_with_progress(plan, out, options.workers, options.ray)
    else:
        results = Suite.open(str(options.suite), options.task).results
        save_anew(results, out)
    report(results, options.out.expanduser(), entrants=entrants)
    require(
        not results.failures,
        f"{len(results.failures)} of the runs failed. The same command tries only those again.",
    )


def _entry_plan(options: Options, out: Path) -> Plan:
    require(not (options.config and options.method), "Give a file or --method, not both.")
    path = options.config.expanduser() if options.config else Path("--method")
    entries = read_text(path) if options.config else "\n".join(map(entry_for, options.method))
    return Suite.open(str(options.suite), options.task).plan(entries, path, out / RUNS)


def _tried_out(plan: Plan, options: Options) -> Plan:
    """Rehearse the entrants, and print the time to expect. Return the plan of what they can play.

    A script cannot say which problems it is written for, so any failure leaves it out of a track.
    """
    say, seconds, rows = _Progress().say, 0.0, defaultdict(list)
    say("Trying each entrant briefly on each track, to estimate the minutes that it needs.")
    for task in (task for task in plan.tasks if not task.rows):
        say(f"  {task.label}: left out, since it takes only methods that learn by playing.")
    for each in rehearse_plan(plan, workers=options.workers, ray=options.ray):
        name, seconds = f"{each.task}: {each.row.label}", seconds + each.seconds
        if not each.failure:
            rows[each.task].append(each.row)
            tuned = ", ".join(each.row.candidates[0].chosen) or "nothing"
            say(f"  {name} works, tunes {tuned}, and needs {each.seconds / 60:.1f} CPU-minutes.")
            for line in (f"It is given {spelled(each.row.settings)}.", *each.warnings):
                say(f"    {line}")
        elif not isinstance(each.row.candidates[0].job, ScriptJob):
            for line in each.failure.trace.splitlines():
                say(line)
            raise MtgymError(
                f"{name} failed: {each.failure.message} Mend it, or name other tracks with --task."
            )
        else:
            say(f"  {name} is left out: {each.failure.message}")
    require(bool(rows), "No entrant can play any of these tracks.")
    tasks = [replace(task, rows=rows[task.label]) for task in plan.tasks if task.label in rows]
    workers = max(len(places(plan.config.device, options.workers)), 1)
    say(f"The runs take about {seconds / workers / 60:.0f} minutes with --workers {workers}.")
    return replace(plan, tasks=tasks)


def run_with_progress(
    plan: Plan, out: Path, workers: int | None = None, ray: str | None = None
) -> Results:
    require_ours(out / "report")
    watcher = _Progress()
    try:
        return run_plan(plan, out, watcher, workers=workers, ray=ray)
    except KeyboardInterrupt:
        watcher.say("Run the same command again to continue.")
        raise
    finally:
        watcher.bars.stop()


class _Progress(Watcher):
    """A line for each run that ends, and in a terminal a bar for each that is under way."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            console=self._console,
            refresh_per_second=2,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._running: dict[str, progress.TaskID] = {}
        self._done = self._jobs = 0

    def say(self, text: str) -> None:
        self._console.out(printable(text), highlight=False)

    def on_stage(self, name: str, jobs: int, done_before: int) -> None:
        self.bars.start()
        self._done, self._jobs = done_before, jobs
        self.say(
            f"{name}: {jobs - done_before} to do" + f", {done_before} done" * (done_before > 0)
        )

    def on_step(self, label: str, record: dict[str, Any]) -> None:
        if label not in self._running:
            self._running[label] = self.bars.add_task(printable(label), total=1.0)
        self.bars.update(self._running[label], completed=record["progress"])

    def on_end(self, label: str, failure: Failure | None) -> None:
        if label in self._running:
            self.bars.remove_task(self._running.pop(label))
        self._done += 1
        outcome = f" failed: {failure.message}" if failure else ""
        self.say(f"  {self._done}/{self._jobs} {label}{outcome}")
        for line in failure.trace.splitlines() if failure else ():
            self.say(f"    {line}")
