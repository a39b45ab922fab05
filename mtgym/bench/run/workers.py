"""Running each job in a fresh process of one thread, so that no two runs share any state."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import wait
from typing import Any

import pebble
import torch

from mtgym.bench.plan.jobs import Job
from mtgym.bench.run.work import execute
from mtgym.errors import MtgymError
from mtgym.plugins import own_search_path

ATTEMPTS = 3
"""How often a job is begun, if its worker keeps dying. One that raises is not tried again."""
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
_ONE_THREAD = dict.fromkeys(_THREAD_COUNTS, "1")
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    """The traceback, unless the message says it all."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, MtgymError | OSError):
            return cls(str(error))
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


OnReport = Callable[[Job, dict[str, Any]], None]
Outcomes = Generator[tuple[Job, Failure | None], None, None]
Workers = Callable[[Sequence[Job], OnReport], Outcomes]
"""Does the jobs, and yields each as it ends."""


def places(device: str, workers: int | None) -> list[dict[str, str]]:
    """The environment variables of each worker: by default one for each core, or for each GPU."""
    if device == "cpu":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return [_ONE_THREAD] * (workers or cores or 1)
    count, visible = torch.cuda.device_count(), os.environ.get(_VISIBLE_GPUS)
    gpus = visible.replace(" ", "").split(",") if visible else [*map(str, range(count))]
    return [_ONE_THREAD | {_VISIBLE_GPUS: gpus[i % count]} for i in range(workers or count)]


def run_locally(places: list[dict[str, str]], jobs: Sequence[Job], on_report: OnReport) -> Outcomes:
    """Do the jobs, one in each place at a time. No worker outlives this process."""
    waiting, free, attempts = deque(jobs), deque(places), Counter[int]()
    running: dict[Any, tuple[Job, dict[str, str], Any]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, place, context = waiting.popleft(), free.popleft(), _context()
                reader, writer = context.Pipe(duplex=False)
                start = pebble.concurrent.process(daemon=False, context=context)(_work)  # type: ignore[call-overload]
                running[reader] = (
                    job,
                    place,
                    start(job, os.environ | place, own_search_path(), writer),
                )
                writer.close()
            for reader in wait(list(running)):
                job, place, future = running[reader]
                if record := _received(reader):
                    on_report(job, record)
                    continue
                error = future.exception()
                del running[reader]
                free.append(place)
                attempts[id(job)] += 1
                if not isinstance(error, pebble.ProcessExpired):
                    yield job, Failure.of(error) if error else future.result()
                elif attempts[id(job)] < ATTEMPTS:
                    waiting.appendleft(job)
                else:
                    yield (
                        job,
                        Failure(f"Its process died {ATTEMPTS} times (status {error.exitcode})."),
                    )
    finally:
        for reader, (_, _, future) in running.items():
            future.cancel()
            while _received(reader):  # until it has let go of its run
                pass


def _received(reader: Any) -> dict[str, Any] | None:
    """A worker's next record, or None if it has ended."""
    with suppress(EOFError, OSError):
        return reader.recv()
    return None


@cache
def _context() -> Any:
    """Return the context that starts workers: on Linux a server that has run `preload`."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload(["mtgym.bench.run.preload"])
    resource_tracker.ensure_running()  # starting it would undo the mask
    same_imports = {"PYTHONPATH": os.pathsep.join(own_search_path()), "PYTHONSAFEPATH": "1"}
    # The server inherits both. Without the mask, Ctrl-C would print its traceback.
    variables, mask = dict(os.environ), signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        os.environ.update(_ONE_THREAD | same_imports)
        forkserver.ensure_running()
    finally:
        _set_environment(variables)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")


def _work(
    job: Job, variables: dict[str, str], search_path: list[str], reports: Any
) -> Failure | None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _set_environment(variables)
    sys.path[:] = search_path  # without the folders of other entrants
    torch.set_num_threads(1)
    try:
        execute(job, reports.send)
    except (Exception, SystemExit) as error:
        return Failure.of(error)
    finally:
        reports.send(None)  # a script's own subprocesses may keep the pipe open
    return None


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _exit_with_parent() -> None:
    """End this worker when its parent dies, so that it does not keep its run locked."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
