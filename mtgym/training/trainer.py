"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtgym.errors import require, warn
from mtgym.models.checkpoint import Checkpoint, checked_device
from mtgym.training.distributed.rank_state import (
    gather_state,
    join_update,
    require_spreadable,
    restore_state,
)
from mtgym.training.distributed.ranks import joined_ranks
from mtgym.training.method import BaseMethod
from mtgym.training.monitor import DevMonitor
from mtgym.training.played_split import record_problem, require_fit, require_same_code
from mtgym.training.registry import load_method, require_decorated
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import kind_of_start, require_plays, start_new
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.resuming import record_of, relocated, start_resumed
from mtgym.training.runs.run_folder import RunFolder
from mtgym.training.runs.start_defaults import as_saved, for_start
from mtgym.training.runs.tensorboard_log import mirror, require_tensorboard
from mtgym.training.settings import RunSettings

Listener = Callable[[dict[str, Any]], None]

_SECONDS_BETWEEN_CHECKPOINTS = 120


def train(
    method: BaseMethod | str,
    out: str | Path,
    settings: RunSettings | None = None,
    *,
    resume: bool = False,
    on_step: Listener | None = None,
) -> RunFolder:
    """Train a model with a method until the budget is spent, and return the run's folder.

    Under `torchrun` the processes share each batch, and only rank 0 writes and calls `on_step`.

    Args:
        method: A method, a registered name or `FILE.py:CLASS`. An instance is copied, not changed.
        out: The folder to write the run to. It must be new or empty, unless the run is resumed.
        settings: The data, initial model, reward and budget. By default `RunSettings()`.
        resume: Continue from the last checkpoint in `out`, if it has one.
        on_step: Called with each record of `metrics.jsonl`.
    """
    method = load_method(method)() if isinstance(method, str) else method
    require_decorated(type(method))
    settings, folder = settings or RunSettings(), RunFolder(out)
    device = checked_device(settings.device)
    with joined_ranks(device) as ranks, own_torch_state(settings), ExitStack() as held:
        # Validate everything before the folder is made.
        if settings.tensorboard:
            require_tensorboard()
        resuming = _check_folder(folder, resume)
        if resuming and ranks.leads:  # before reading it, or another process could get ahead
            held.enter_context(folder.locked())
        if resuming:
            method = as_saved(method, folder.description()["method_settings"])
        checkpoint, dataset, settings = (
            start_resumed(method, settings, folder) if resuming else start_new(method, settings)
        )
        method = for_start(method, kind_of_start(checkpoint, settings))
        require_spreadable(method, ranks)
        require(
            ranks.count == 1 or not settings.strict_budget,
            "--strict-budget counts in one process, so run it without torchrun.",
        )
        saved, checkpoint.training = checkpoint.training, None
        if saved is None:
            require_unread(checkpoint.history, dataset.task)
        description = record_of(method, dataset, settings, folder if saved else None)
        description["ranks"] = ranks.count
        acts = description["wrappers_act"]
        state = RunState(method, checkpoint, dataset, settings, ranks, wrappers_act=acts)
        began_with, loop = checkpoint.problem, _Loop(state, folder)
        if saved is not None:
            if began_with and checkpoint.problem:
                require_same_code(began_with, checkpoint.problem)
            loop.restore(saved)
            if loop.is_over:  # its record stays, but for where its files lie
                description = relocated(folder.description(), description)
        ranks.meet(f"step {saved['context']['spent']['steps']}" if saved else "a new run", None)

        listeners = []
        if ranks.leads:
            if not resuming:
                held.enter_context(folder.locked())
                _check_folder(folder, resume=False)
            folder.move_task(dataset.task.name)
            folder.describe(description)
            folder.rewind_metrics(saved["metrics_size"] if saved else 0)
            if saved and (saved["is_best"] or not folder.best.exists()):
                loop.make_best(checkpoint, was_best=saved["is_best"])
            listeners += [held.enter_context(mirror(folder))] if settings.tensorboard else []
            listeners += [on_step] if on_step else []
        loop.run(listeners, is_new=saved is None)
    return folder


class _Loop:
    def __init__(self, run: RunState, folder: RunFolder) -> None:
        self._run, self._context, self._ranks, self._folder = run, run.context, run.ranks, folder
        context, environment = run.context, run.environment
        _ = context.dataset.drawable  # reports what is out of reach now, and outside the budget
        require_plays(run.method, context.settings, environment.is_interactive)
        context.checkpoint.problem = None
        if environment.is_interactive:
            context.checkpoint.problem = record_problem(context.settings)
            require_fit(context.decoder, environment.problem, environment.envs)
            if (own := environment.envs.unwrapped.drawable) is not None:  # type: ignore[attr-defined]
                context.dataset.drawable = np.intersect1d(context.dataset.drawable, own)
        is_unpaired = not (context.feedback or context.dataset.corpus.has_references)
        if context.settings.wrapper or is_unpaired:  # creating it checks them
            _ = environment.envs
        self._monitor, self._saved_at = DevMonitor(run), time.monotonic()

    def restore(self, saved: dict[str, Any]) -> None:
        restore_state(self._run, saved["context"])
        self._monitor.load_state_dict(saved["monitor"])

    def make_best(self, last: Checkpoint, *, was_best: bool) -> None:
        if not was_best:
            warn(f"{self._folder.best} is missing, so the best is chosen anew from here on.")
            self._monitor.forget_best()
        last.save(self._folder.best)

    @property
    def is_over(self) -> bool:
        return self._context.progress >= 1 or self._context.stopped

    def run(self, listeners: list[Listener], *, is_new: bool) -> None:
        context = self._context
        if is_new:
            self._finish_step({}, listeners, evaluate=True)
        while not self.is_over:
            stage = self._stage()
            logged = self._update()
            self._finish_step(logged, listeners, evaluate=context.stopped or self._stage() > stage)

    def _stage(self) -> int:
        return math.floor(self._context.progress * self._context.settings.evaluations)

    def _update(self) -> dict[str, float]:
        method, context, before = self._run.method, self._context, self._run.budget.spent
        meter, repeats = self._run.budget.meter, self._run.budget.meter.repeats
        self._run.update()
        logged = join_update(self._run, before)
        episodes = context.spent.episodes - before.episodes + meter.repeats - repeats
        require(
            episodes > 0 or self.is_over or context.settings.episodes is None,
            f"{type(method).__name__} used no episode in an update, so a budget in episodes "
            "would never end. Use --steps, or count them with context.charge.",
        )
        if before.steps == 0 and context.settings.shaping and not context.spent.reward_calls:
            warn("The first update asked for no reward, so --shaping had no effect on it.")
        seconds = max(context.spent.seconds - before.seconds, 1e-9)
        return {**logged, "episodes_per_second": episodes / seconds}

    def _finish_step(
        self, logged: dict[str, float], listeners: list[Listener], *, evaluate: bool
    ) -> None:
        context, ranks = self._context, self._ranks
        record: dict[str, Any] = {**asdict(context.spent), "progress": context.progress}
        if context.settings.strict_budget:
            record["repeats"] = self._run.budget.meter.repeats
        record |= {name: value for name, value in logged.items() if name not in record}
        is_best = False
        if ranks.leads:
            if evaluate:
                dev, is_best = self._monitor.evaluate()
                record |= dev
            if self.is_over:
                record |= self._monitor.check_trained()
            self._folder.append_metrics(record)
        overdue = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        if ranks.meet("the end of a step", evaluate or overdue)[0]:
            self._save(is_best=is_best)
        if "warning" in record:
            warn(record["warning"])
        for listener in listeners:
            listener(record)

    def _save(self, *, is_best: bool) -> None:
        """Write `last` and then `best`, so that `best` never holds steps that a fault undoes.

        If the fault comes between the two, resuming writes `best` from `last`.
        """
        checkpoint = self._run.method.decoded_checkpoint(self._context)
        state = gather_state(self._run)
        if self._ranks.leads:
            training = {
                "context": state,
                "monitor": self._monitor.state_dict(),
                "metrics_size": self._folder.sync_metrics(),
                "is_best": is_best,
            }
            replace(checkpoint, training=training).save(self._folder.last)
            if is_best:
                checkpoint.save(self._folder.best)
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
def own_torch_state(settings: RunSettings) -> Iterator[None]:
    """Leave the caller's random generator and thread count as they were."""
    on_gpu, threads = settings.device == "cuda", torch.get_num_threads()
    torch.set_num_threads(settings.threads)
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
            yield
    finally:
        torch.set_num_threads(threads)
