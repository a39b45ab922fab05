"""Moved to `mtgym.bench.results`."""

from mtgym.bench.results import merge  # noqa: F401
