import pytest
import torch

from mtgym.bench.run.workers import places


@pytest.mark.parametrize(
    ("allowed", "workers", "expected"),
    [(None, None, "0 1 2"), (None, 4, "0 1 2 0"), ("5, GPU-a,1", 2, "5 GPU-a")],
)
def test_each_gpu_has_one_worker_unless_told_otherwise(monkeypatch, allowed, workers, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if allowed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in places("cuda", workers)] == expected.split()
