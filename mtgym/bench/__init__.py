"""Comparing methods: `plan` makes jobs, `run` does them, `results` stores, and `report` shows."""

from mtgym.bench.results import Results, load_results
from mtgym.bench.run.scripts.trial import Trial
from mtgym.bench.run.stages import run_benchmark

__all__ = ["Results", "Trial", "load_results", "run_benchmark"]
