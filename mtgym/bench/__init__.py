"""Comparing methods: `plan` makes jobs, `run` does them, `results` stores, and `report` shows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mtgym.bench.results import Results
from mtgym.bench.results.storage import load_results

if TYPE_CHECKING:
    from mtgym.bench.run.scripts.trial import Trial
    from mtgym.bench.run.stages import run_benchmark

__all__ = ["Results", "Trial", "load_results", "run_benchmark"]


def __getattr__(name: str) -> Any:
    """Import what needs torch on first use, so that a report does without it."""
    modules = {"Trial": "scripts.trial", "run_benchmark": "stages"}
    if name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"mtgym.bench.run.{modules[name]}"), name)
