"""Automatic checks of a training method, as `mtgym check` runs them."""

from mtgym.checks.agent import check_method
from mtgym.checks.check_result import Finding

__all__ = ["Finding", "check_method"]
