"""The `mtgym` command. Commands load on use, so that help does not wait for torch."""

import ast
import errno
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from mtgym.data import printable
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.plugins import installed, load_installed

_COMMANDS = {
    "demo": "Watch agents learn to translate from BLEU rewards.",
    "methods": "List the training methods.",
    "prepare": "Turn CSV, Parquet, TMX, line files and the like into a task folder.",
    "train": "Train a method into a run folder.",
    "translate": "Translate standard input, line for line.",
    "evaluate": "Score a run on a split of its task.",
    "collect": "Write a run's rewarded samples as a log, for train --log.",
    "estimate": "Estimate a run's mean rating from a log, with an interval.",
    "fit-reward": "Fit a reward model to a log of preferences or ratings.",
    "export": "Write a Hugging Face run as a folder for from_pretrained.",
    "score": "Score a file of translations against references.",
    "check": "Test an agent: seeds, saving, learning and its gradient.",
    "check-reward": "Test a reward and a shaping before training on them.",
    "inspect": "Show one episode word by word.",
    "bench": "Compare methods over seeds, beside their controls.",
    "report": "Draw a benchmark's page, tables and plots again.",
    "plot": "Draw a benchmark's learning curves for a paper.",
}
_GROUP = "mtgym.commands"
# torch reports these as a RuntimeError.
_OUT_OF_MEMORY = re.compile(
    "allocate memory|out of memory|not enough memory|bad_alloc|size calculation overflowed"
)
_MEMORY_ADVICE = {
    "train": " Lower the batch size, the samples or --max-length, or use a smaller model.",
    "bench": " Lower the batch size or max_length, run fewer workers, or use a smaller model.",
    "translate": " Lower the beam, the samples or --max-length, or use a smaller model.",
    "evaluate": " Lower the beam, the samples or --max-length, or use a smaller model.",
}
# Python has no exception classes for these, and any path may raise them: in a flag or in a file.
_BAD_PATHS = {
    "Could not determine home": "A path starts with ~NAME, but no such user has a home folder.",
    "embedded null": "A path or a name holds a NUL character.",
    "Symlink loop": "A path leads through symbolic links that form a loop.",
}
_RESUME = " Add --resume to continue from the last checkpoint."


def main(argv: Sequence[str] | None = None) -> None:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack λ, or a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            if name in ("-h", "--help"):
                print(_help())
            elif name == "--version":
                print(f"mtgym {version('mtgym')}")
            else:
                for argument in arguments:
                    require("\0" not in argument, f"{argument!r} holds a NUL character.")
                _load_command(name)(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            if (message := _explained(error, name)) is None:
                raise
            print(f"mtgym: error: {printable(message)}", file=sys.stderr)
            sys.exit(1)
        except KeyboardInterrupt:
            print(f"mtgym: interrupted.{_RESUME * (name == 'train')}", file=sys.stderr)
            sys.exit(130)


def _explained(error: Exception, command: str) -> str | None:
    """The message for an error that the input or the machine caused, or None for a bug."""
    text = str(error)
    if isinstance(error, MtgymError | OSError):
        codes = {getattr(each, "errno", None) for each in (error, error.__cause__)}
        can_resume = command == "train" and codes & {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
        return text + _RESUME if can_resume and "--resume" not in text else text
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(text):
        return f"out of memory.{_MEMORY_ADVICE.get(command, '')} What was saved is intact."
    return next((message for sign, message in _BAD_PATHS.items() if sign in text), None)


def _load_command(name: str) -> Callable[[list[str]], None]:
    if name in _COMMANDS:
        return import_module(f"mtgym.cli.{name.replace('-', '_')}").run
    if name not in installed(_GROUP):
        raise unknown_name("command", name, [*_COMMANDS, *installed(_GROUP)])
    return load_installed(_GROUP, name)


def _summary(module: str) -> str:
    """Return the first line of a module's docstring, without the time that importing it takes."""
    with suppress(Exception):  # another package's fault must not hide the rest
        source = find_spec(module).loader.get_source(module)  # type: ignore[union-attr]
        if docstring := ast.get_docstring(ast.parse(source)):
            return printable(docstring.splitlines()[0])
    return f"From {module.partition('.')[0]}."


def _help() -> str:
    added = {name: _summary(point.module) for name, point in installed(_GROUP).items()}
    listed = "\n".join(f"  {name:<14}{text}" for name, text in (_COMMANDS | added).items())
    return (
        "usage: mtgym COMMAND [options]\n\n"
        "Machine translation as a reinforcement-learning environment.\n\n"
        f"commands:\n{listed}\n\n"
        "`mtgym COMMAND --help` lists a command's options."
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"mtgym: warning: {printable(str(message))}", file=sys.stderr)
