"""A benchmark that is killed, in whatever way, ends as an unbroken one does."""

import errno
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from unittest.mock import patch

import filelock
import pytest

from mtgym.bench.run.stages import run_benchmark
from mtgym.models import Checkpoint
from small_benchmarks import (
    in_this_process,
    models,
    stalled,
    untimed,
    wait_until,
    write_project,
)


def run_until_killed(config, out, cpu_seconds):
    # Nothing handles this signal, so like SIGKILL it ends the process wherever it is.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    with in_this_process():
        run_benchmark(config, out)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_kills_at_random_moments_change_nothing(unbroken, tmp_path):
    config, out, chance = write_project(tmp_path), tmp_path / "out", random.Random(0)
    fork, progress = multiprocessing.get_context("fork"), set()
    with in_this_process():  # or each child would spend its short life on imports and compiling
        run_benchmark(config, tmp_path / "rehearsal")
    for attempt in range(200):
        lifetime = chance.uniform(0.02, 0.3 * 1.06**attempt)
        process = fork.Process(target=run_until_killed, args=(config, out, lifetime))
        process.start()
        process.join()
        if process.exitcode != -signal.SIGPROF:
            break
        progress.add(sum(path.stat().st_size for path in out.glob("runs/*/metrics.jsonl")))
    assert process.exitcode == 0
    assert len(progress) >= 4
    with in_this_process():
        assert untimed(run_benchmark(config, out)) == untimed(unbroken.results)
    assert models(out) == models(unbroken.out)


def test_ctrl_c_a_killed_command_and_a_killed_worker_change_nothing(
    unbroken, tmp_path, monkeypatch
):
    config, out, marker = write_project(tmp_path), tmp_path / "out", tmp_path / "stalled"
    monkeypatch.setenv("STALL_MARKER", str(marker))
    command = [sys.executable, "-m", "mtgym", "bench", config, "--out", out, "--workers", "1"]

    def end_with(send):
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            start_new_session=True,
            # A suite that a shell runs in the background ignores Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                stalled(marker)
            finally:
                send(process.pid)
            said = process.communicate(timeout=60)[1].decode()  # its worker shares the pipe
        marker.unlink()
        return process.returncode, said

    status, said = end_with(lambda group: os.killpg(group, signal.SIGINT))
    assert status == 130
    assert "again to continue" in said
    assert "Traceback" not in said

    assert end_with(lambda process: os.kill(process, signal.SIGKILL))[0] == -signal.SIGKILL
    with filelock.FileLock(next(out.glob("runs/mine-seed2-*")) / ".lock", timeout=5):
        pass  # no orphan holds the run

    killer = threading.Thread(target=lambda: os.kill(stalled(marker)[0], signal.SIGKILL))
    killer.start()
    results = run_benchmark(config, out, workers=2)
    wait_until(lambda: not killer.is_alive())
    assert untimed(results) == untimed(unbroken.results)
    assert models(out) == models(unbroken.out)


def test_a_full_disk_fails_its_runs_and_loses_no_others(project, unbroken):
    shutil.rmtree(next(project.out.glob("runs/mine-seed2-*")))
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with patch.object(Checkpoint, "save", side_effect=full):
        results, _ = project.again()
    (message,) = results.failures.values()
    assert full.strerror in message and "--resume" not in message
    results, started = project.again()
    assert len(started) == 1
    assert untimed(results) == untimed(unbroken.results)
