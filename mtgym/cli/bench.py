"""`mtgym bench`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from tyro.conf import Positional

from mtgym.bench.executors.local import Failure
from mtgym.bench.runner import Watcher, run_benchmark
from mtgym.cli import parse
from mtgym.cli.report import report
from mtgym.data import printable
from mtgym.errors import require


@dataclass(frozen=True)
class Options:
    """Run a grid of methods and seeds beside their controls, and write the report."""

    config: Positional[Path]
    """A TOML file, such as benchmarks/quick.toml."""
    out: Path
    """The benchmark's folder. Work that it already holds is not done again."""
    workers: int | None = None
    """Local processes, of one thread each. By default one for each core."""
    ray: str | None = None
    """Use the running Ray cluster at HOST:PORT, or auto, in place of local processes."""
    task: tuple[str, ...] = ()
    """Run only the task with this label. May be repeated."""
    only: tuple[str, ...] = ()
    """Run only the row with this label. May be repeated."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "bench", arguments)
    watcher = _Progress()
    try:
        results = run_benchmark(
            options.config,
            options.out,
            watcher,
            workers=options.workers,
            ray=options.ray,
            tasks=options.task,
            only=options.only,
        )
    except KeyboardInterrupt:
        watcher.say("Run the same command again to continue.")
        raise
    finally:
        watcher.bars.stop()
    report(results, options.out.expanduser())
    require(
        not results.failures,
        f"{len(results.failures)} of the runs failed. The same command tries only those again.",
    )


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
