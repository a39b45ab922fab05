"""Flags from settings dataclasses."""

from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Annotated, Any, TypeVar

Options = TypeVar("Options")


def parse(options: type[Options], command: str, arguments: Sequence[str], **extra: Any) -> Options:
    """Parse command-line arguments into an instance of a dataclass.

    Invalid arguments print an error and exit with status 2.

    Args:
        options: The dataclass. Each field is a flag, whose help is the field's docstring. The flag
            of a tuple may be repeated.
        command: The command's name after `mtgym`, for the usage line.
        arguments: The arguments after the command's name.
        **extra: Further keyword arguments for `tyro.cli`.
    """
    import tyro  # slow to import, and `mtgym --help` does without

    return tyro.cli(
        options,
        prog=f"mtgym {command}",
        args=arguments,
        config=(tyro.conf.UseAppendAction,),
        **extra,
    )


def joined(**parts: type) -> Any:
    """A dataclass with these dataclasses as its fields, and their flags side by side."""
    import tyro

    unprefixed = tyro.conf.arg(name="")
    return make_dataclass(
        "Options", [(k, Annotated[part, unprefixed]) for k, part in parts.items()]
    )
