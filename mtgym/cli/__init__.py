"""Helpers for writing an `mtgym` command: flag parsing and output.

A command is a function that takes the list of arguments after its name. Register it in the
entry-point group `mtgym.commands`. `mtgym --help` shows the first line of its module's docstring.
"""

from mtgym.cli.display import print_json, print_table
from mtgym.cli.flags import parse

__all__ = ["parse", "print_json", "print_table"]
