"""Checking a method on `tiny`: does it repeat, survive a save, learn, and follow the gradient?"""

import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mtgym.checks.check_result import Finding
from mtgym.checks.gradient import check_gradient, table_checkpoint
from mtgym.errors import MtgymError, MtgymWarning
from mtgym.models import Checkpoint
from mtgym.rewards import make_reward, make_shaping
from mtgym.training import (
    BaseMethod,
    Method,
    PolicyGradient,
    RunFolder,
    RunSettings,
    evaluate,
    train,
)

_SHORT_RUN = 6
_LEARNING_STEPS = 300
_TABLE_RATES = (0.1, 0.02)  # a table shares no weights between states, so it needs large steps
_LARGEST_HEAD_RATE = 0.01  # a value head is a network, which a table's steps would wreck
_EXPLORING_ENTROPY = 0.05


class _StopError(Exception):
    """Ends a run from its listener."""


def check_method(
    method: BaseMethod, *, seed: int = 0, shaping: str | None = None
) -> Iterator[Finding]:
    """Test a method with short runs on the task `tiny`, and yield a `Finding` for each check.

    The checks are that a seed repeats a run (`seed`), that an interrupted run resumes to the same
    weights (`save and load`), and that the method learns the task (`learning`). For a
    policy-gradient method, its gradient is also compared with the exact one (`bias` and
    `variance`). Nothing runs until you iterate over the result.

    Args:
        method: An instance of a subclass of `Method`.
        seed: The seed of the runs.
        shaping: The reward shaping to train with, as in `RunSettings`.
    """
    if not isinstance(method, Method):
        raise MtgymError("Only a method that takes gradient steps can be checked.")
    shared = RunSettings(seed=seed, shaping=shaping)
    make_shaping(shaping, make_reward(shared.reward))  # or the method would get the blame
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", MtgymWarning)
        folder = Path(scratch)
        yield from _check_repeats(method, folder, shared)
        yield _check_learning(method, folder, shared)
    if isinstance(method, PolicyGradient) or method.family == PolicyGradient.family:
        with torch.random.fork_rng(devices=[]):
            findings = check_gradient(method, shared)
        yield from findings
    elif method.family == Method.family:
        message = (
            "Not measured. If this method estimates the gradient of the expected reward, "
            'give its class family = "policy-gradient".'
        )
        yield Finding("bias", True, message, measured=False)


def _check_repeats(method: Method, folder: Path, shared: RunSettings) -> Iterator[Finding]:
    table_checkpoint(spread=1.0).save(folder / "random")
    settings = replace(shared, init=str(folder / "random"), steps=_SHORT_RUN, evaluations=2)
    try:
        first, second = (train(method, folder / name, settings) for name in ("first", "second"))
    except MtgymError as error:
        raise MtgymError(f"The method does not train and save: {error}") from error
    if _same_weights(first.last, folder / "random"):
        message = f"Not measured, since {_SHORT_RUN} updates did not change the decoder."
        yield from (
            Finding(name, True, message, measured=False) for name in ("seed", "save and load")
        )
        return
    repeats = _same_weights(first.last, second.last)
    yield Finding(
        "seed",
        repeats,
        "The same seed gives the same run."
        if repeats
        else "Two runs with one seed differ. Draw random numbers from torch or context.rng only.",
    )

    def interrupt(record: dict[str, Any]) -> None:
        if record["steps"] == _SHORT_RUN - 2:  # a step past the checkpoint half way
            raise _StopError

    try:
        train(method, folder / "broken", settings, on_step=interrupt)
    except _StopError:
        train(method, folder / "broken", settings, resume=True)
    else:
        message = "Not measured, since the method stopped before it could be interrupted."
        yield Finding("save and load", True, message, measured=False)
        return
    resumes = _same_weights(first.last, RunFolder(folder / "broken").last)
    remedy = (
        "Keep its state in attributes of the method whose names do not start with _."
        if repeats
        else "Make it repeat under a seed first."
    )
    yield Finding(
        "save and load",
        resumes,
        "An interrupted run resumes to the same weights."
        if resumes
        else f"An interrupted run resumes to other weights. {remedy}",
    )


def _same_weights(*checkpoints: Path) -> bool:
    first, second = (Checkpoint.load(path).decoder.state_dict() for path in checkpoints)
    return all(torch.equal(first[name], second[name]) for name in first)


def _attempts(method: Method) -> Iterator[tuple[str, Method]]:
    """Yield copies of the method with settings that suit a table, each with a description."""
    own = method.settings()
    changes = [{"lr": rate} for rate in _TABLE_RATES]
    if own.get("entropy") == 0:  # a sound agent can settle early on a second-best translation
        changes.append({"lr": _TABLE_RATES[0], "entropy": _EXPLORING_ENTROPY})
    for change in changes:
        words = " with ".join(f"{name} {value}" for name, value in change.items())
        fitted: dict[str, Any] = dict(change)
        if "head_lr_factor" in own:
            fitted["head_lr_factor"] = min(own["head_lr_factor"], _LARGEST_HEAD_RATE / change["lr"])
        yield words, replace(method, **fitted)


def _check_learning(method: Method, folder: Path, shared: RunSettings) -> Finding:
    table_checkpoint(spread=0.0).save(folder / "uniform")
    settings = replace(shared, init=str(folder / "uniform"), steps=_LEARNING_STEPS)
    attempts = dict(_attempts(method))
    for words, fitted in attempts.items():
        run = RunFolder(folder / words)
        try:
            train(fitted, run.path, settings, on_step=_stop_when_perfect)
        except _StopError:
            steps = run.metrics()[-1]["steps"]
            message = f"From a uniform table it learns tiny within {steps} updates at {words}."
            return Finding("learning", True, message, {"steps": steps, "lr": fitted.lr})
    result = evaluate(run.last)
    wrong = [
        f"{hypothesis!r} for {references[0]!r}"
        for hypothesis, references in zip(result.hypotheses, result.references, strict=True)
        if hypothesis not in references
    ]
    message = (
        f"It does not learn tiny in {_LEARNING_STEPS} updates at {' or '.join(attempts)}: "
        f"it writes {', '.join(wrong)}."
    )
    return Finding("learning", False, message)


def _stop_when_perfect(record: dict[str, Any]) -> None:
    if record.get("dev_ter") == 0:
        raise _StopError
