"""Moved to `mtgym.bench.results.collect`."""

from mtgym.bench.results.collect import collect  # noqa: F401
