"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from mtgym.errors import require, warn
from mtgym.models.checkpoint import checked_device
from mtgym.training.context import Context
from mtgym.training.method import Method
from mtgym.training.monitor import DevMonitor
from mtgym.training.registry import load_method
from mtgym.training.run_folder import RunFolder
from mtgym.training.settings import RunSettings
from mtgym.training.start import describe, start_new, start_resumed

Listener = Callable[[dict[str, Any]], None]

_SECONDS_BETWEEN_CHECKPOINTS = 120


def train(
    method: Method | str,
    out: str | Path,
    settings: RunSettings | None = None,
    *,
    resume: bool = False,
    on_step: Listener | None = None,
) -> RunFolder:
    """Train until the budget is spent, and write the run to the folder `out`.

    Args:
        method: A method, a registered name or `file.py:Class`. An instance is not changed.
        resume: Continue from `out`'s last checkpoint, if it has one.
        on_step: Called with each record of `metrics.jsonl`.
    """
    method = load_method(method)() if isinstance(method, str) else replace(method)
    settings, folder = settings or RunSettings(), RunFolder(out)
    with _own_torch_state(settings):
        # Whatever can be refused is refused before the folder is made.
        resuming = _check_folder(folder, resume)
        checkpoint, dataset, settings = (
            start_resumed(method, settings, folder) if resuming else start_new(method, settings)
        )
        description = describe(method, settings)
        saved, checkpoint.training = checkpoint.training, None
        loop = _Loop(method, Context(method, checkpoint, dataset, settings), folder, on_step)
        with folder.locked():
            _check_folder(folder, resuming)
            folder.describe(description)
            loop.run(saved)
    return folder


class _Loop:
    def __init__(
        self, method: Method, context: Context, folder: RunFolder, on_step: Listener | None
    ) -> None:
        self._method, self._context, self._folder, self._on_step = method, context, folder, on_step
        self._monitor = DevMonitor(context)
        self._saved_at = time.monotonic()
        _ = context.dataset.drawable  # reports dropped pairs now, and outside the budget
        if context.settings.wrapper:
            _ = context.envs

    def run(self, saved: dict[str, Any] | None) -> None:
        context = self._context
        if saved is None:
            self._folder.rewind_metrics(0)
            self._finish_step({}, evaluate=True)
        else:
            context.load_state_dict(saved["context"])
            self._monitor.load_state_dict(saved["monitor"])
            self._folder.rewind_metrics(saved["metrics_size"])
        while context.progress < 1 and not context.stopped:
            stage = self._stage()
            logged = self._update()
            self._finish_step(logged, evaluate=context.stopped or self._stage() > stage)

    def _stage(self) -> int:
        return math.floor(self._context.progress * self._context.settings.evaluations)

    def _update(self) -> dict[str, float]:
        method, context, spent = self._method, self._context, self._context.spent
        episodes_before, started = spent.episodes, time.process_time()
        batches = [context.next_batch(method.batch_size) for _ in range(method.accumulate)]
        method.update(context, batches)
        seconds = time.process_time() - started
        episodes = spent.episodes - episodes_before
        require(
            episodes > 0 or context.stopped or context.settings.episodes is None,
            f"{type(method).__name__} used no episode in an update, so a budget in episodes "
            "would never end. Use --steps, or count them in context.spent.episodes.",
        )
        spent.steps += 1
        spent.seconds += seconds
        return {**context.take_log(), "episodes_per_second": episodes / max(seconds, 1e-9)}

    def _finish_step(self, logged: dict[str, float], *, evaluate: bool) -> None:
        context = self._context
        record: dict[str, Any] = {**asdict(context.spent), "progress": context.progress}
        record |= {name: value for name, value in logged.items() if name not in record}
        if evaluate:
            dev, is_best = self._monitor.evaluate()
            record |= dev
            if is_best:
                context.checkpoint.save(self._folder.best)
        self._folder.append_metrics(record)
        if evaluate or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            self._save_last()
        if "warning" in record:
            warn(record["warning"])
        if self._on_step:
            self._on_step(record)

    def _save_last(self) -> None:
        training = {
            "context": self._context.state_dict(),
            "monitor": self._monitor.state_dict(),
            "metrics_size": self._folder.metrics_size(),
        }
        replace(self._context.checkpoint, training=training).save(self._folder.last)
        self._saved_at = time.monotonic()


def _check_folder(folder: RunFolder, resume: bool) -> bool:
    """Whether there is a run to resume. Nothing else in the folder is ever overwritten."""
    require(not folder.path.is_file(), f"{folder.path} is a file. A run needs a folder.")
    if folder.exists():
        require(resume, f"{folder.path} already holds a run. Add --resume, or choose a new folder.")
        return True
    require(folder.is_empty(), f"{folder.path} is not empty. Choose a new folder.")
    return False


@contextmanager
def _own_torch_state(settings: RunSettings) -> Iterator[None]:
    """Leave the caller's random generator and thread count as they were."""
    on_gpu, threads = checked_device(settings.device).type == "cuda", torch.get_num_threads()
    torch.set_num_threads(settings.threads)
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
            yield
    finally:
        torch.set_num_threads(threads)
