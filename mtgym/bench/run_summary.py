"""Moved to `mtgym.bench.results.run_summary`."""

from mtgym.bench.results.run_summary import SPENT, dev_scores, metric_of, summarise, untrained_start  # noqa: F401
