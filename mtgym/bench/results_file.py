"""Moved to `mtgym.bench.results`."""

from mtgym.bench.results import FILE_NAME, load_results, save_anew, save_results  # noqa: F401
