"""Checking, inspecting and comparing methods."""

from mtgym.bench.agent_check import check_method
from mtgym.bench.finding import Finding

__all__ = ["Finding", "check_method"]
