"""Checks of an agent, its gradient and a reward, and a look at one episode."""

from mtgym.checks.agent import check_method
from mtgym.checks.check_result import Finding

__all__ = ["Finding", "check_method"]
