"""Suites: frozen benchmarks that ship with their results, so that only a new entrant is trained."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mtgym.bench.plan.config import Config, MethodEntry, parse_config, parse_toml, placed, read_text
from mtgym.bench.plan.tasks import Plan, plan_config
from mtgym.bench.plan.upgrade import is_format_1
from mtgym.bench.plan.validation import validated
from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.plugins import is_file_reference, load_object

SUITES = {path.name: path for path in sorted(Path(__file__).with_name("suites").glob("*/"))}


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
                raise unknown_name(f"track of {config.suite}:", label, known)
        kept = tuple(task for task in results.tasks if not tasks or task.label in tasks)
        return cls(text, config, replace(results, tasks=kept))

    def plan(self, entries: str, path: Path, runs: Path) -> Plan:
        """Plan only these `[[methods]]` tables. Their paths start from the folder of `path`."""
        require(
            not is_format_1(runs),
            f"{runs.parent} was begun under an earlier release's rules. Choose a new folder.",
        )
        with placed(str(path)):
            table = parse_toml(entries)
            require(table.keys() == {"methods"}, "A suite is frozen: give only [[methods]] tables.")
            own = validated(table["methods"], tuple[MethodEntry, ...], "methods")
            require(not any(each.control for each in own), "A suite's controls are frozen too.")
            config = replace(self.config, methods=own, controls=False, baseline=None)
        tasks = [task.label for task in self.results.tasks]
        plan = plan_config(config, f"{self.text}\n{entries}", path, runs, tasks, ())
        taken = {row.label for task in self.results.tasks for row in task.rows}
        for label in {row.label for task in plan.tasks for row in task.rows} & taken:
            raise MtgymError(f"The suite has a row {label!r} already. Give yours another label.")
        for task in plan.tasks:
            jobs = [each.job for row in task.rows for each in row.candidates]
            reward = task.entry.settings.get("reward")
            require(
                reward is None or all(job.settings.reward == reward for job in jobs),
                f"{task.label} pays {reward} to all. Drop reward, or leave that track out.",
            )
            require(
                not task.entry.env or all(job.payment == task.untrained.payment for job in jobs),
                f"{task.label} ranks by its return, so an entrant may not set reward, env or "
                "env_options there. Use shaping, or leave that track out.",
            )
        return replace(plan, shipped=self.results)


def entry_for(entrant: str) -> str:
    """The `[[methods]]` table of a method's name, a `FILE.py:CLASS` or a `FILE.py:FUNCTION`."""
    is_script = is_file_reference(entrant) and not isinstance(load_object(entrant), type)
    quoted = json.dumps(entrant, ensure_ascii=False)
    return f"[[methods]]\n{'script' if is_script else 'method'} = {quoted}\n"
