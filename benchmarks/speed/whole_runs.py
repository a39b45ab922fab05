"""Whole runs of the suite's dearest agents, beside the same runs with an earlier release."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.speed.timing import Comparison, agreed
from benchmarks.speed.workload import Workload

RELEASE, EPISODES = "a4687f6", 40_000
AGENTS = ("rloo", "expert-iteration", "dpo", "dqn")
_ROOT = Path(__file__).parents[2]


def whole_runs(_: Workload) -> Iterator[Comparison]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=_ROOT, capture_output=True)
    if archive.returncode:
        raise FileNotFoundError(f"this checkout lacks the commit {RELEASE}")
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=release, check=True)
        trees = _ROOT, Path(release)
        _in_turns(trees, "dqn", 1)  # so that compiling is not timed
        for name in AGENTS:
            ours, theirs = _in_turns(trees, name, EPISODES)
            check = _same_work(ours, theirs)
            rates = [EPISODES / each["seconds"] for each in (ours, theirs)]
            work = f"a whole run of `{name}`"
            yield Comparison(work, "episodes", rates[0], RELEASE, rates[1], 1.4, check)


def _same_work(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """Rounding sooner or later changes a sample, so the runs are alike but not identical."""
    changed = [name for name, x in theirs["settings"].items() if ours["settings"].get(name, x) != x]
    agreed(not changed, f"the defaults of {', '.join(changed)} have changed")
    gap = max(abs(a - b) for a, b in zip(ours["bleu"], theirs["bleu"], strict=True))
    alike = all(abs(ours[name] / theirs[name] - 1) < 0.03 for name in ("steps", "episodes"))
    steps = f"{ours['steps']} and {theirs['steps']} updates"
    return agreed(alike and gap < 1, f"{steps}; test BLEU at most {gap:.2f} apart")


def _in_turns(trees: tuple[Path, ...], name: str, episodes: int) -> list[dict[str, Any]]:
    """The result of a run with each tree's mtgym. Turns cancel the drift of the machine's speed."""
    command = [sys.executable, "-P", Path(__file__).with_name("one_run.py"), name, str(episodes)]
    runs: list[Any] = []
    lines = []
    with ExitStack() as running:
        for tree in trees:
            path = os.pathsep.join(str(tree / each) for each in (".", "agents", "baselines"))
            variables = os.environ | {"PYTHONPATH": path}
            run = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
            )
            runs.append(running.enter_context(run))
            lines.append(runs[-1].stdout.readline())
        while b"\n" in lines:
            for number, run in enumerate(runs):
                if lines[number] == b"\n":
                    run.stdin.write(b"\n")
                    lines[number] = run.stdout.readline()
    if not all(lines):
        raise SystemExit(f"A run of {name} failed.")
    return [json.loads(line) for line in lines]
