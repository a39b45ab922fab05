"""Suites: frozen benchmarks that ship with their results, so that only a new entrant is trained."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from mtgym.bench.plan.config import Config, parse_config, parse_toml, placed, read_text
from mtgym.bench.plan.tasks import Plan, plan_config
from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.plugins import is_file_reference, load_object

SUITES = {path.name: path for path in sorted(Path(__file__).with_name("suites").glob("*/"))}
_WITH_EVALUATION = 1.4  # a run's whole time over that of its training
_REPORT_SECONDS = 60  # for each task, with starting up and scoring the warm start


@dataclass(frozen=True)
class Suite:
    text: str
    config: Config
    results: Results

    @classmethod
    def open(cls, name: str, tasks: Sequence[str] = ()) -> "Suite":
        """A shipped suite, with the results of these tasks or of all."""
        if name not in SUITES:
            raise unknown_name("suite", name, SUITES)
        config = parse_config(text := read_text(SUITES[name] / "suite.toml"))
        results = load_results(SUITES[name])
        for label in tasks:
            if label not in (known := [task.label for task in results.tasks]):
                raise unknown_name("task with shipped results:", label, known)
        kept = tuple(task for task in results.tasks if not tasks or task.label in tasks)
        return cls(text, config, replace(results, tasks=kept))

    def plan(self, entries: str, path: Path, runs: Path) -> Plan:
        """Plan only these `[[methods]]` tables. Their paths start from the folder of `path`."""
        with placed(str(path)):
            keys = parse_toml(entries).keys()
            require(keys == {"methods"}, "A suite is frozen: give only [[methods]] tables.")
            own = parse_config(f"episodes = 1\n{entries}").methods
        config = replace(self.config, methods=own, controls=False, baseline=None)
        tasks = [task.label for task in self.results.tasks]
        plan = plan_config(config, f"{self.text}\n{entries}", path, runs, tasks, ())
        taken = {row.label for task in self.results.tasks for row in task.rows}
        for label in {row.label for task in plan.tasks for row in task.rows} & taken:
            raise MtgymError(f"The suite has a row {label!r} already. Give yours another label.")
        return replace(plan, shipped=self.results)

    def seconds_for(self, plan: Plan, workers: int) -> float:
        """How long the plan would take if its entrants were as fast as the baseline."""
        costs = {
            task.label: fmean(run.seconds for run in row.runs)
            for task in self.results.tasks
            for row in task.rows
            if row.label == self.config.baseline and row.runs
        }
        tries, seeds = self.config.trials or 1, len(self.config.seeds)
        cost = [(costs[task.label], row) for task in plan.tasks for row in task.rows]

        def stage(jobs: list[float]) -> float:
            return fmean(jobs) * math.ceil(len(jobs) / workers) if jobs else 0.0

        tuning = tries * stage([each for each, row in cost if row.is_tuned])
        seeded = stage([each for each, row in cost for _ in range(seeds - row.is_tuned)])
        return _WITH_EVALUATION * (tuning + seeded) + _REPORT_SECONDS * len(plan.tasks)


def entry_for(entrant: str) -> str:
    """The `[[methods]]` table of a method's name, a `FILE.py:CLASS` or a `FILE.py:FUNCTION`."""
    is_script = is_file_reference(entrant) and not isinstance(load_object(entrant), type)
    quoted = json.dumps(entrant, ensure_ascii=False)
    return f"[[methods]]\n{'script' if is_script else 'method'} = {quoted}\n"
