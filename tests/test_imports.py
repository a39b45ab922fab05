"""The shape of the import graph."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

PACKAGES = "mtgym", "mtgym_agents", "mtgym_baselines"


def test_every_imported_library_is_declared():
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8")
    project = tomllib.loads(text)["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {re.match(r"[\w-]+", each)[0] for listed in lists for each in listed}
    graph = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    imported = {name.partition(".")[0] for name in graph.modules}
    owners = packages_distributions()
    undeclared = [
        name
        for name in imported - {*PACKAGES, *sys.stdlib_module_names}
        if declared.isdisjoint(each.lower().replace("_", "-") for each in owners.get(name, [name]))
    ]
    assert undeclared == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    circles = [
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(other, module)
    ]
    assert circles == []
