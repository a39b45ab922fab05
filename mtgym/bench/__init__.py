"""Comparing methods. The names of `mtgym.checks` can be imported here too."""

from mtgym.bench.results import Results
from mtgym.bench.results_file import load_results
from mtgym.bench.run.scripts.trial import Trial
from mtgym.bench.run.stages import run_benchmark
from mtgym.checks import Finding, check_method

__all__ = ["Finding", "Results", "Trial", "check_method", "load_results", "run_benchmark"]
