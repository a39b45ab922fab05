"""Argument parsing and display. A command is a function of its arguments, with a docstring."""

from mtgym.cli.display import print_json, print_table
from mtgym.cli.flags import parse

__all__ = ["parse", "print_json", "print_table"]
