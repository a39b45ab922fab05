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

from mtgym.bench.plan.job_files import JobFiles
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.scoring import Spelled
from mtgym.bench.run.work import PATH_SETTINGS, execute, relocate
from mtgym.bench.run.workers import ATTEMPTS, Failure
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

    def run(
        self, jobs: Sequence[Job], on_report: Callable[[Job, Any], None]
    ) -> Iterator[tuple[Job, Failure | None]]:
        """Each job as it ends. One whose worker is lost resumes from its last checkpoint."""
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
        for written in job.all_inputs:
            require(written[0] != "~", f"On a cluster, write {written} without the ~.")
        job.require_unchanged()
        if job.is_script and not job.has_translations():  # or two runs' files would be mixed
            shutil.rmtree(job.folder, ignore_errors=True)
        paths = [path for each in job.all_inputs.values() for path in each]
        for path in paths:
            if path not in self._sent:
                self._sent[path] = ray.put(path.read_bytes())
        # Ray's own retry would start again from the snapshot that it was first given.
        task = ray.remote(num_cpus=1, num_gpus=int(job.settings.device == "cuda"), max_retries=0)
        contents = [self._sent[path] for path in paths]
        return task(_work).remote(version("mtgym"), job, _snapshot(job.folder), paths, *contents)


def _require_listener(address: str) -> None:
    """Ray would retry a wrong address for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise MtgymError(f"Cannot reach Ray at {address}: {error}.") from error


def _work(
    release: str, job: Job, saved: Snapshot, paths: list[Path], *contents: bytes
) -> Iterator[Any]:
    """Runs on a node. A task can only yield, so the job itself runs in a thread."""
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
    run, moved = RunFolder(root / "run"), _moved(job, root)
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

    execute(moved, report, run.path)
    relocate(run, job)
    send(("files", _snapshot(run.path)))


def _moved(job: Job, root: Path) -> Job:
    """The job with its paths under `root`, where relative ones find the same files as at home."""
    places = {
        written: str(_under(root, Path(written)))
        for written in job.all_inputs
        if Path(written).is_absolute()
    }
    pattern = re.compile("|".join(map(re.escape, sorted(places, key=len, reverse=True))))

    def move(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(move, value))
        if isinstance(value, Spelled):
            return replace(value, text=move(value.text))
        is_text = places and isinstance(value, str)
        return pattern.sub(lambda match: places[match[0]], value) if is_text else value

    paths = {name: move(getattr(job.settings, name)) for name in PATH_SETTINGS}
    return replace(
        job,
        method=move(job.method),
        method_settings={name: move(value) for name, value in job.method_settings.items()},
        settings=replace(job.settings, **paths),
        scoring=replace(
            job.scoring, decodings=move(job.scoring.decodings), metrics=move(job.scoring.metrics)
        ),
        home=_under(root, job.home),
    )


def _under(root: Path, path: Path) -> Path:
    return root.joinpath("files", *Path(os.path.normpath(path)).parts[1:])


def _snapshot(folder: Path) -> Snapshot:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _restore(folder: Path, snapshot: Snapshot) -> None:
    """In the order in which a run writes them, so that an interruption leaves it resumable."""
    run = RunFolder(folder)
    order = {"run.json": -1, run.last.name: 1, run.best.name: 2}
    for name in sorted(snapshot, key=lambda n: (JobFiles.marks_work_done(n), order.get(n, 0))):
        _write(folder / name, snapshot[name])


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
