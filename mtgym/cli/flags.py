"""Flags from settings dataclasses."""

from collections.abc import Sequence
from typing import Any, TypeVar

Options = TypeVar("Options")


def parse(options: type[Options], command: str, arguments: Sequence[str], **extra: Any) -> Options:
    """Each field is a flag, and a tuple's flag may be repeated. A mistake exits with status 2."""
    import tyro  # slow to import, and `mtgym --help` does without

    return tyro.cli(
        options,
        prog=f"mtgym {command}",
        args=arguments,
        config=(tyro.conf.UseAppendAction,),
        **extra,
    )
