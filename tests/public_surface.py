"""Lists what a program may rely on. At a release: python tests/public_surface.py > FIXTURE."""

import contextlib
import dataclasses
import inspect
import io
import json
import re
from importlib import import_module
from importlib.metadata import entry_points

import gymnasium

from mtgym.cli.main import main
from mtgym.training import load_method, method_names

FOLDERS = ("data", "metrics", "rewards", "envs", "models", "search", "training", "checks", "bench")
MODULES = ("mtgym", *(f"mtgym.{name}" for name in (*FOLDERS, "cli")), "mtgym_agents.sb3")
# The trainer's side of these: a method is handed them, and neither builds nor saves them.
INTERNAL = re.compile(
    r"mtgym\.training\.(Context|Rollout)(\.(take_log|set_spent|state_dict|load_state_dict))?"
)


def parameters(function):
    """Each one's name, whether it may be given by position, and whether it must be given."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    named = (each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [[p.name, p.kind is not p.KEYWORD_ONLY, p.default is p.empty] for p in named]


def members(kind):
    ours = (each for each in kind.__mro__ if each.__module__.startswith("mtgym"))
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    names = {name for each in ours for name in vars(each)} | {each.name for each in fields}
    return sorted(name for name in names if not name.startswith("_"))


def names():
    found = {}
    for module in MODULES:
        try:
            module = import_module(module)
        except ModuleNotFoundError:  # a folder that this release does not have
            continue
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value)
            for member in members(value) if isinstance(value, type) else ():
                found[f"{path}.{member}"] = parameters(getattr(value, member, None))
    return {path: each for path, each in found.items() if not INTERNAL.fullmatch(path)}


def help_of(*command):
    text = io.StringIO()
    with contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
        main([*command, "--help"])
    return text.getvalue()


def surface():
    commands = re.findall(r"^  ([a-z-]+)  ", help_of(), re.MULTILINE)
    methods = {name: load_method(name)().settings() for name in method_names()}
    return {
        "names": names(),
        "flags": {
            command: sorted(set(re.findall(r"(?<![\w-])--[a-z][\w.-]*\w", help_of(command))))
            for command in commands
        },
        "methods": json.loads(json.dumps(methods)),
        "environments": [name for name in gymnasium.registry if name.startswith("mtgym/")],
        "commands": sorted(entry_points(group="mtgym.commands").names),
    }


if __name__ == "__main__":
    print("{")
    for number, (part, content) in enumerate(surface().items()):
        if isinstance(content, dict):
            lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
            text = "{\n" + ",\n".join(lines) + "\n}"
        else:
            text = json.dumps(content)
        print(f"{',' * bool(number)}{json.dumps(part)}: {text}")
    print("}")
