"""The `mtgym` command. Commands load on use, so that help does not wait for torch."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import Any

from mtgym.data import printable
from mtgym.errors import MtgymError, unknown_name

_COMMANDS = {
    "demo": "Watch agents learn to translate from BLEU rewards.",
    "methods": "List the training methods.",
    "prepare": "Turn CSV, Parquet, TMX, line files and the like into a task folder.",
    "train": "Train a method into a run folder.",
    "translate": "Translate standard input, line for line.",
    "evaluate": "Score a run on a split of its task.",
    "collect": "Write a run's rewarded samples as a log, for train --log.",
    "estimate": "Estimate a run's mean rating from a log, with an interval.",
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
                _load_command(name)(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except (MtgymError, OSError) as error:
            print(f"mtgym: error: {printable(str(error))}", file=sys.stderr)
            sys.exit(1)
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                raise
            print(
                "mtgym: error: out of memory. Lower the batch size, the samples, the beam or "
                "--max-length, or use a smaller model. What was saved is intact.",
                file=sys.stderr,
            )
            sys.exit(1)
        except KeyboardInterrupt:
            hint = " Add --resume to continue from the last checkpoint." if name == "train" else ""
            print(f"mtgym: interrupted.{hint}", file=sys.stderr)
            sys.exit(130)


def _load_command(name: str) -> Callable[[list[str]], None]:
    if name in _COMMANDS:
        return import_module(f"mtgym.cli.{name.replace('-', '_')}").run
    added = entry_points(group=_GROUP)
    if name not in added.names:
        raise unknown_name("command", name, [*_COMMANDS, *added.names])
    return added[name].load()


def _help() -> str:
    added = {
        point.name: f"From {point.module.partition('.')[0]}."
        for point in entry_points(group=_GROUP)
    }
    listed = "\n".join(f"  {name:<14}{text}" for name, text in (_COMMANDS | added).items())
    return (
        "usage: mtgym COMMAND [options]\n\n"
        "Machine translation as a reinforcement-learning environment.\n\n"
        f"commands:\n{listed}\n\n"
        "`mtgym COMMAND --help` lists a command's options."
    )


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"mtgym: warning: {printable(str(message))}", file=sys.stderr)
