"""`mtgym bench`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from tyro.conf import Positional

from mtgym.bench.plan.config import read_text
from mtgym.bench.plan.tasks import Plan, make_plan
from mtgym.bench.report.writer import require_ours
from mtgym.bench.results import Results
from mtgym.bench.results.storage import save_anew
from mtgym.bench.run.folder import RUNS
from mtgym.bench.run.scheduler import Watcher
from mtgym.bench.run.stages import run_plan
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
    out: Path
    """The benchmark's folder. Work that it already holds is not done again."""
    suite: str | None = None
    """Rank your entrants among the shipped results of this suite: core."""
    method: tuple[str, ...] = ()
    """An entrant of the suite: FILE.py:CLASS, a script's FILE.py:FUNCTION, or a method's name."""
    workers: int | None = None
    """Local processes, of one thread each. By default one for each core, or for each GPU."""
    ray: str | None = None
    """Use the running Ray cluster at HOST:PORT, or auto, in place of local processes."""
    task: tuple[str, ...] = ()
    """Run only the task with this label. May be repeated."""
    only: tuple[str, ...] = ()
    """Run only the row with this label. May be repeated."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "bench", arguments)
    results, entrants = (
        _run_suite(options, options.suite) if options.suite else (_run_file(options), [])
    )
    report(results, options.out.expanduser(), entrants=entrants)
    require(
        not results.failures,
        f"{len(results.failures)} of the runs failed. The same command tries only those again.",
    )


def _run_file(options: Options) -> Results:
    require(not options.method, "--method enters a suite: add --suite core.")
    if options.config is None:
        raise MtgymError("Name a configuration file, or --suite core.")
    runs = options.out.expanduser().resolve() / RUNS
    plan = make_plan(options.config.expanduser(), runs, options.task, options.only)
    return run_with_progress(plan, runs.parent, options.workers, options.ray)


def _run_suite(options: Options, name: str) -> tuple[Results, list[str]]:
    """The results, and the labels of the user's entrants."""
    require(not options.only, "A suite trains only your entrants: drop --only.")
    out, suite = options.out.expanduser().resolve(), Suite.open(name, options.task)
    if not (options.config or options.method):
        save_anew(suite.results, out)
        return suite.results, []
    require(not (options.config and options.method), "Give a file or --method, not both.")
    path = options.config.expanduser() if options.config else Path("--method")
    entries = read_text(path) if options.config else "\n".join(map(entry_for, options.method))
    plan = suite.plan(entries, path, out / RUNS)
    workers = max(len(places(plan.config.device, options.workers)), 1)
    print(
        f"Training only your entrants, on {', '.join(task.label for task in plan.tasks)}. From the "
        f"beginning this takes about {suite.seconds_for(plan, workers) / 60:.0f} minutes with "
        f"--workers {workers}, if they are as fast as {suite.config.baseline}.",
        file=sys.stderr,
    )
    entrants = [row.label for row in plan.tasks[0].rows]
    return run_with_progress(plan, out, options.workers, options.ray), entrants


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
