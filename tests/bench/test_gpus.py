import os

import pytest
import torch

from mtgym.bench.run.workers import LocalPool


@pytest.mark.parametrize(
    ("allowed", "expected"), [(None, "0 1 0 1"), ("5, GPU-a", "5 GPU-a 5 GPU-a")]
)
def test_workers_are_spread_over_the_gpus_and_a_dead_ones_is_reused(monkeypatch, allowed, expected):
    inherited = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if allowed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    process = "multiprocessing.context.SpawnProcess"
    monkeypatch.setattr(f"{process}.start", lambda _: inherited.append(dict(os.environ)))
    for name in ("kill", "join"):
        monkeypatch.setattr(f"{process}.{name}", lambda _: None)

    with LocalPool(3) as pool:
        workers = [pool._start() for _ in range(3)]
        pool._end(workers[1])
        pool._start()
    assert [each["CUDA_VISIBLE_DEVICES"] for each in inherited] == expected.split()
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == allowed
