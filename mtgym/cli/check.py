"""`mtgym check`."""

import sys
from dataclasses import asdict, dataclass

import torch

from mtgym.checks import check_method
from mtgym.cli import parse, print_json
from mtgym.cli.flags import joined
from mtgym.data import printable
from mtgym.errors import require
from mtgym.training import load_method


@dataclass(frozen=True)
class Options:
    """Test a method's seeding, saving, learning and gradient; exit with 1 if a check fails."""

    seed: int = 0
    """Seed of the checks' training runs and samples, which use the three-sentence task tiny."""
    shaping: str | None = None
    """Run the checks with this reward shaping, written as for `mtgym train`. By default none."""
    json: bool = False
    """Print the results as one JSON list."""


def run(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        parse(Options, "check METHOD [the method's flags]", arguments)
    require(
        bool(arguments) and not arguments[0].startswith("-"),
        "Name a method first, as in `mtgym check my_agent.py:MyAgent`.",
    )
    name, *flags = arguments
    both = joined(check=Options, method=load_method(name))
    options = parse(both, f"check {name}", flags, description=Options.__doc__)
    torch.set_num_threads(1)
    findings = []
    for finding in check_method(
        options.method, seed=options.check.seed, shaping=options.check.shaping
    ):
        findings.append(finding)
        if not options.check.json:
            mark = "FAIL" if not finding.passed else "ok  " if finding.measured else "skip"
            print(f"{mark} {finding.name}: {printable(finding.message)}", flush=True)
    if options.check.json:
        print_json([asdict(finding) for finding in findings])
    if not all(finding.passed for finding in findings):
        sys.exit(1)
