"""Calling users' code, so that a failure names the sentence that caused it."""

import math
import reprlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mtgym.errors import MtgymError
from mtgym.metrics.base import FloatArray, Texts


class RewardError(MtgymError):
    """Raised when a reward, a potential or a bonus fails or returns no finite number.

    The message names the sentence, or the batch, on which it happened.
    """


def checked_value(role: str, call: Callable[[], Any], source: str, hypothesis: str) -> float:
    """What `call` returns for this sentence."""
    try:
        result = call()
    except (Exception, SystemExit) as error:
        raise _failure(role, f"raised {error!r}", source, hypothesis) from error
    return _number(role, result, source, hypothesis)


def checked_batch(
    role: str, function: Callable[..., Any], sources: Texts, hypotheses: Texts, *others: Any
) -> FloatArray:
    """(N,) what `function(sources, hypotheses, *others)` returns: a list, an array or a tensor."""
    if not len(hypotheses):
        return np.zeros(0)
    try:
        result = function(sources, hypotheses, *others)
    except RewardError:
        raise
    except (Exception, SystemExit) as error:
        if len(hypotheses) > 1:  # a half that fails too narrows it down, and raises from here
            for half in (slice(len(hypotheses) // 2), slice(len(hypotheses) // 2, None)):
                columns: Any = (column[half] for column in (sources, hypotheses, *others))
                checked_batch(role, function, *columns)
        problem = f"raised {error!r}"
        raise _failure(role, problem, sources[0], hypotheses[0], len(hypotheses)) from error
    if isinstance(result, np.ndarray):
        usual = result.dtype == np.float64 and result.shape == (len(hypotheses),)
        if usual and np.isfinite(result).all():
            return result
    values = result.tolist() if hasattr(result, "tolist") else result
    if not isinstance(values, list | tuple) or len(values) != len(hypotheses):
        problem = f"must return a number for each sentence, but returned {reprlib.repr(values)}"
        raise _failure(role, problem, sources[0], hypotheses[0], batch=len(hypotheses))
    return np.array([_number(role, *row) for row in zip(values, sources, hypotheses, strict=True)])


def _number(role: str, value: Any, source: str, hypothesis: str) -> float:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(value, str | bytes) and math.isfinite(number := float(value)):
            return number
    raise _failure(role, f"returned {reprlib.repr(value)}", source, hypothesis)


def _failure(role: str, problem: str, source: str, hypothesis: str, batch: int = 1) -> RewardError:
    among = f"a batch of {batch} that starts with " if batch > 1 else ""
    return RewardError(
        f"The {role} {problem} on {among}source {source!r}, hypothesis {hypothesis!r}."
    )
