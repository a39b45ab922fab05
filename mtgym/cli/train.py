"""`mtgym train`."""

import argparse
import inspect
import sys
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from mtgym.cli import parse
from mtgym.cli.display import training_progress
from mtgym.cli.flags import joined
from mtgym.data import printable
from mtgym.errors import MtgymError, require
from mtgym.training import (
    BaseMethod,
    Method,
    RunFolder,
    RunSettings,
    load_method,
    method_names,
    train,
)
from mtgym.training.distributed.ranks import is_leader
from mtgym.training.offline.logged_feedback import columns_taken
from mtgym.training.runs.initial_model import saved_settings
from mtgym.training.settings import BUDGET_UNITS


@dataclass(frozen=True)
class Output:
    """Where the run is saved."""

    out: Path
    """The folder for the run's checkpoints, settings and logs."""
    resume: bool = False
    """Continue the run in --out from its last checkpoint, with the settings it was started with."""


def run(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"METHOD is FILE.py:CLASS or one of {', '.join(method_names())}.")
        print("`mtgym train METHOD --help` adds the method's own options.\n")
        _parse(Method, "METHOD", arguments)
    require(
        bool(arguments) and not arguments[0].startswith("-"),
        f"Name a method first, as in `mtgym train rloo --out RUN`: {', '.join(method_names())}.",
    )
    name, *flags = arguments
    options = _parse(load_method(name), name, flags)
    if options.run.log and is_leader():
        print(printable(columns_taken(options.run.log, options.run.columns)), file=sys.stderr)
    try:
        with training_progress(name, silent=not is_leader()) as show:
            out, resume = options.output.out, options.output.resume
            folder = train(options.method, out, options.run, resume=resume, on_step=show)
    except SystemExit as stop:  # with a status of 0 it would pass for a finished run
        raise MtgymError(
            f"The run was cut short: the method, or other code of yours, raised {stop!r}. "
            "To end a run early, a method sets context.stopped."
        ) from stop
    if is_leader():
        print(printable(_summary(folder)), file=sys.stderr)


def _parse(kind: type[BaseMethod], name: str, flags: list[str]) -> Any:
    taken = {each.name for each in (*fields(RunSettings), *fields(Output))}
    clashes = sorted(taken & {each.name for each in fields(kind)})
    require(not clashes, f"{name} has settings that every run has already: {clashes}. Rename them.")
    options = joined(output=Output, run=RunSettings, method=kind)
    about = "Train a method into a run folder." if kind is Method else inspect.getdoc(kind)
    extra: dict[str, Any] = {"description": about}

    # When resuming, the run's own settings stand in for the flags that are left out.
    peek = argparse.ArgumentParser(f"mtgym train {name}", add_help=False, allow_abbrev=False)
    peek.add_argument("--out", type=Path)
    peek.add_argument("--resume", action="store_true")
    known, _ = peek.parse_known_args(flags)
    if known.resume and known.out and RunFolder(known.out).exists():
        method, settings = saved_settings(RunFolder(known.out), kind)
        settings = replace(settings, **dict.fromkeys(BUDGET_UNITS))  # type: ignore[arg-type]
        method, settings = _without_repeated(method, flags), _without_repeated(settings, flags)
        extra["default"] = options(Output(known.out), settings, method)
    return parse(options, f"train {name}", flags, **extra)


def _without_repeated(saved: Any, flags: list[str]) -> Any:
    """Clear the saved values of each repeatable flag that is given again, or it would add."""
    given = {flag.partition("=")[0].replace("_", "-") for flag in flags}
    repeated = (name for name, value in vars(saved).items() if isinstance(value, tuple))
    return replace(
        saved, **{name: () for name in repeated if f"--{name.replace('_', '-')}" in given}
    )


def _summary(folder: RunFolder) -> str:
    dev = [record["dev_bleu"] for record in folder.metrics() if "dev_bleu" in record]
    if not dev:
        return f"Saved in {folder.path}"
    return (
        f"Dev BLEU {dev[0]:.1f} at the start, {max(dev):.1f} at best, {dev[-1]:.1f} at the end. "
        f"Saved in {folder.path}"
    )
