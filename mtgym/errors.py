"""What mtgym raises and warns about when the cause lies with the input."""

import difflib
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager


class MtgymError(ValueError):
    """Raised for invalid input or settings. The command line prints it without a traceback."""


class MtgymWarning(UserWarning):
    """Warns of something that affects how to read a result, such as dropped training pairs."""


def warn(message: str) -> None:
    """Issue an `MtgymWarning`."""
    warnings.warn(message, MtgymWarning, stacklevel=3)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> MtgymError:
    """Return the error for a name that is not among the known ones, with the closest as a hint."""
    choices = sorted(known)
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return MtgymError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def require(condition: bool, message: str) -> None:
    """Validate a setting. Unlike `assert`, this survives `python -O`."""
    if not condition:
        raise MtgymError(message)


def require_within(name: str, value: float, least: float, most: float = math.inf) -> None:
    require(value >= least, f"{name} must be at least {least}, got {value}.")
    require(value <= most, f"{name} must be from {least} to {most:,}, got {value}.")


@contextmanager
def blaming(failure: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn these kinds of errors, or any, into an `MtgymError` that starts with `failure`."""
    blamed = kinds or (Exception, SystemExit)
    try:
        yield
    except (MtgymError, MemoryError):
        raise
    except blamed as error:
        cause = " ".join(str(error).split())
        raise MtgymError(f"{failure}: {type(error).__name__}: {cause}") from error


def unless_damaged(what: object) -> AbstractContextManager[None]:
    """Blame stored data for the errors that come of reading it."""
    misread = KeyError, TypeError, ValueError, AttributeError, RuntimeError
    return blaming(f"{what} is damaged or from a newer mtgym", *misread)
