"""Running jobs on a Ray cluster. Files travel with each job, and checkpoints travel back."""

import logging
import os
import queue
import re
import shutil
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from mtgym.bench.plan.inputs import Inputs
from mtgym.bench.plan.jobs import MOVABLE, SUMMARY, Job, ScriptJob
from mtgym.bench.run.work import execute, relocate
from mtgym.bench.run.workers import ATTEMPTS, Failure, OnReport, Outcomes
from mtgym.errors import MtgymError, require
from mtgym.files import write_atomically
from mtgym.training import RunFolder

Snapshot = dict[str, bytes]
"""A run folder's files, by their names within it."""

_SECONDS_BETWEEN_REPORTS = 1.0
_SECONDS_TO_CONNECT = 10


class RayPool:
    """Joins a running cluster on first use. It never starts one."""

    def __init__(self, address: str) -> None:
        require(
            address == "auto" or bool(re.fullmatch(r"[^/\s]+:\d{1,5}", address)),
            f"--ray takes HOST:PORT or auto, on a machine of the cluster. Got {address!r}.",
        )
        try:
            import ray
        except ImportError:
            raise MtgymError(
                '--ray needs Ray. In the folder of mtgym, run: pip install ".[ray]"'
            ) from None
        if address != "auto":
            _require_listener(address)
        self._ray, self._address = ray, address
        self._sent: dict[Path, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ray.shutdown()

    def run(self, jobs: Sequence[Job], on_report: OnReport) -> Outcomes:
        """Do the jobs, and yield each as it ends. A lost one resumes from its last checkpoint."""
        ray, attempts = self._ray, Counter[Path]()
        streams = {self._submit(job): job for job in jobs}
        while streams:
            for stream in ray.wait(list(streams), timeout=1)[0]:
                job = streams[stream]
                try:
                    kind, content = ray.get(next(stream))
                except (ray.exceptions.RayError, StopIteration) as error:
                    del streams[stream]
                    attempts[job.folder] += 1
                    if attempts[job.folder] < ATTEMPTS:
                        streams[self._submit(job)] = job
                    else:
                        yield job, Failure(f"Ray lost it {ATTEMPTS} times: {error}")
                    continue
                if kind == "report":
                    on_report(job, content)
                elif kind == "files":
                    _restore(job.folder, content)
                else:
                    del streams[stream]
                    yield job, content

    def _submit(self, job: Job) -> Any:
        ray = self._ray
        if not ray.is_initialized():
            try:
                ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise MtgymError(f"Cannot join Ray at {self._address}: {error}") from error
        job.require_unchanged()
        if isinstance(job, ScriptJob) and not job.is_trained():  # or two runs' files would be mixed
            shutil.rmtree(job.folder, ignore_errors=True)
        paths = [
            path for name, each in job.all_inputs.items() if _travels(job, name) for path in each
        ]
        for path in paths:
            if path not in self._sent:
                self._sent[path] = ray.put(path.read_bytes())
        # Each job gets a fresh process. Ray's own retry would start from the first snapshot again.
        gpus = int(job.settings.device == "cuda")
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_calls=1, max_retries=0)
        contents = [self._sent[path] for path in paths]
        return task(_work).remote(version("mtgym"), job, _snapshot(job.folder), paths, *contents)


def _require_listener(address: str) -> None:
    """Refuse an address at which nothing listens, which Ray would retry for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise MtgymError(f"Cannot reach Ray at {address}: {error}.") from error


def _work(
    release: str, job: Job, saved: Snapshot, paths: list[Path], *contents: bytes
) -> Iterator[Any]:
    """Do a job on a node, and yield its messages. The job runs in a thread, which queues them."""
    messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def work() -> None:
        outcome = None
        try:
            installed = version("mtgym")
            require(installed == release, f"Its node has mtgym {installed}, not {release}.")
            with tempfile.TemporaryDirectory(prefix="mtgym-") as scratch:
                root = Path(scratch).resolve()
                for path, content in zip(paths, contents, strict=True):
                    _write(_under(root, path), content)
                _run_under(root, job, saved, messages.put)
        except (Exception, SystemExit) as error:
            outcome = Failure.of(error)
        messages.put(("end", outcome))

    threading.Thread(target=work, daemon=True).start()
    while (message := messages.get())[0] != "end":
        yield message
    yield message


def _run_under(root: Path, job: Job, saved: Snapshot, send: Callable[[Any], None]) -> None:
    moved = _moved(job, root)
    run = RunFolder(moved.folder)
    moved.home.mkdir(parents=True, exist_ok=True)
    _restore(run.path, saved)
    checkpointed, reported = 0, 0.0

    def report(record: dict[str, Any]) -> None:
        nonlocal checkpointed, reported
        if "progress" in record and run.exists() and run.last.stat().st_mtime_ns != checkpointed:
            checkpointed = run.last.stat().st_mtime_ns
            send(("files", _snapshot(run.path)))
        elif "progress" in record and time.monotonic() - reported < _SECONDS_BETWEEN_REPORTS:
            return
        reported = time.monotonic()
        send(("report", record))

    execute(moved, report)
    relocate(run, job)
    send(("files", _snapshot(run.path)))


def _moved(job: Job, root: Path) -> Job:
    """Return the job with its paths pointing to the copies of its files under `root`."""
    own = {name: path for name in MOVABLE if (path := getattr(job.settings, name)) in job.inputs}
    places: dict[str, Any] = {path: str(_under(root, Path(path))) for path in own.values()}

    def moved(inputs: Inputs) -> Inputs:
        return {
            places.get(written, written): (
                tuple(_under(root, path) for path in paths) if _travels(job, written) else paths
            )
            for written, paths in inputs.items()
        }

    return replace(
        job,
        settings=replace(job.settings, **{name: places[path] for name, path in own.items()}),
        inputs=moved(job.inputs),
        scoring=replace(job.scoring, inputs=moved(job.scoring.inputs)),
        home=_under(root, job.home),
        runs=root / "runs",
    )


def _travels(job: Job, written: str) -> bool:
    """Whether an input is sent to the node. Any other must lie at the same path there."""
    is_movable = any(getattr(job.settings, name) == written for name in MOVABLE)
    return is_movable or not Path(written).expanduser().is_absolute()


def _under(root: Path, path: Path) -> Path:
    return root.joinpath("files", *Path(os.path.normpath(path)).parts[1:])


def _snapshot(folder: Path) -> Snapshot:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _restore(folder: Path, snapshot: Snapshot) -> None:
    """Write a run's files in the order that it does, so that an interruption can be resumed."""
    run = RunFolder(folder)
    order = {"run.json": -1, run.last.name: 1, run.best.name: 2}
    marks_done = (SUMMARY, "test-", "scores-")
    for name in sorted(snapshot, key=lambda n: (n.startswith(marks_done), order.get(n, 0))):
        _write(folder / name, snapshot[name])


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
