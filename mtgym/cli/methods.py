"""`mtgym methods`."""

import inspect
from dataclasses import dataclass
from typing import Any

from mtgym.cli import parse, print_json, print_table
from mtgym.errors import warn
from mtgym.training import load_method, method_names


@dataclass(frozen=True)
class Options:
    """List the training methods. `mtgym train METHOD --help` lists a method's options."""

    json: bool = False
    """Print the methods as one JSON list."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "methods", arguments)
    listed: list[dict[str, Any]] = []
    for name in method_names():
        try:
            method = load_method(name)()
        except Exception as error:  # another package's fault must not hide the rest
            warn(f"Cannot load the method {name}: {error}")
            continue
        listed.append(
            {
                "name": name,
                "family": method.family,
                "reads_references": method.reads_references,
                "summary": (inspect.getdoc(method) or "").partition("\n")[0],
            }
        )
    listed.sort(key=lambda entry: entry["family"])
    if options.json:
        print_json(listed)
        return
    rows = [
        [each["name"], each["family"], "yes" if each["reads_references"] else "no", each["summary"]]
        for each in listed
    ]
    print_table(["name", "family", "reads references", "summary"], rows)
