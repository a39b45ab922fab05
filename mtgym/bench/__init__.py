"""Comparing methods. The names of `mtgym.checks` can be imported here too."""

from mtgym.checks import Finding, check_method

__all__ = ["Finding", "check_method"]
