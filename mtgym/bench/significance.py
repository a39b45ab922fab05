"""Moved to `mtgym.bench.results.significance`."""

from mtgym.bench.results.significance import contributions, crossed_test, scored  # noqa: F401
