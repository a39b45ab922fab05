"""Worker processes of one thread each. One that dies takes no other work with it."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

import torch

from mtgym.errors import MtgymError

Item = TypeVar("Item")

ATTEMPTS = 3
"""How often an item is begun, if its worker keeps dying. One that raises is not tried again."""
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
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


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_gpus() -> list[str]:
    """The names by which `CUDA_VISIBLE_DEVICES` selects each GPU that this process may use."""
    count, visible = torch.cuda.device_count(), os.environ.get(_VISIBLE_GPUS)
    return visible.replace(" ", "").split(",")[:count] if visible else [*map(str, range(count))]


class LocalPool:
    """Workers start when needed, serve later calls too, and never outlive this process.

    Each sees one GPU, if there are any: that with the fewest workers when it starts.
    """

    def __init__(self, size: int | None = None) -> None:
        self._size = size or available_cores()
        self._workers: dict[Any, BaseProcess] = {}
        self._gpus: dict[Any, str | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in list(self._workers):
            self._end(connection)

    def map(
        self,
        function: Callable[[Item, Callable[[Any], None]], Any],
        items: Sequence[Item],
        on_report: Callable[[Item, Any], None],
    ) -> Iterator[tuple[Item, Any]]:
        """Each item with what `function(item, report)` returned, or a `Failure`, as they end."""
        waiting, attempts = deque(range(len(items))), Counter[int]()
        busy: dict[Any, int] = {}
        while waiting or busy:
            while waiting and len(busy) < self._size:
                idle = next((each for each in self._workers if each not in busy), None)
                connection = idle or self._start()
                busy[connection] = index = waiting.popleft()
                attempts[index] += 1
                try:
                    connection.send((function, items[index]))
                except OSError:
                    continue  # it has died, which receiving will show
            ready: list[Any] = wait(list(busy))
            for connection in ready:
                item = items[busy[connection]]
                try:
                    is_result, content = connection.recv()
                except (EOFError, OSError):
                    index, status = busy.pop(connection), self._end(connection)
                    if attempts[index] < ATTEMPTS:
                        waiting.appendleft(index)
                    else:
                        yield item, Failure(f"Its process died {ATTEMPTS} times (status {status}).")
                    continue
                if is_result:
                    del busy[connection]
                    yield item, content
                else:
                    on_report(item, content)

    def _start(self) -> Any:
        spawn = multiprocessing.get_context("spawn")
        ours, theirs = spawn.Pipe()
        process = spawn.Process(target=_serve, args=(theirs,))
        gpu = min(available_gpus(), key=[*self._gpus.values()].count, default=None)
        with _inheritance(gpu):
            process.start()
            self._workers[ours], self._gpus[ours] = process, gpu
        theirs.close()
        return ours

    def _end(self, connection: Any) -> int | None:
        process = self._workers.pop(connection)
        del self._gpus[connection]
        process.kill()
        process.join()
        connection.close()
        return process.exitcode


@contextmanager
def _inheritance(gpu: str | None) -> Iterator[None]:
    """What a worker needs before its first import: one thread, a GPU, no traceback on Ctrl-C."""
    variables = dict.fromkeys(_THREAD_COUNTS, "1") | ({_VISIBLE_GPUS: gpu} if gpu else {})
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    in_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if in_main_thread else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            function, item = connection.recv()
            try:
                result = function(item, lambda content: connection.send((False, content)))
            except (Exception, SystemExit) as error:
                result = Failure.of(error)
            connection.send((True, result))
    except (EOFError, ConnectionError):
        return  # the parent is gone


def _exit_with_parent() -> None:
    """An orphan would go on training, and hold its run against the benchmark's restart."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
