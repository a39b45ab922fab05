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

from mtgym.errors import MtgymError

Item = TypeVar("Item")

ATTEMPTS = 3
"""How often an item is begun, if its worker keeps dying. One that raises is not tried again."""
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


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


class LocalPool:
    """Workers start when needed, serve later calls too, and never outlive this process."""

    def __init__(self, size: int | None = None) -> None:
        self._size = size or available_cores()
        self._workers: dict[Any, BaseProcess] = {}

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
        with _inheritance():
            process.start()
            self._workers[ours] = process
        theirs.close()
        return ours

    def _end(self, connection: Any) -> int | None:
        process = self._workers.pop(connection)
        process.kill()
        process.join()
        connection.close()
        return process.exitcode


@contextmanager
def _inheritance() -> Iterator[None]:
    """A worker needs these before its first import: one thread, and no traceback on Ctrl-C."""
    before = {name: os.environ[name] for name in _THREAD_COUNTS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, "1"))
    in_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if in_main_thread else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
        for name in _THREAD_COUNTS:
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
