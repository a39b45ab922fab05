import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.models import Checkpoint
from mtgym.models.checkpoint_files import FORMAT_VERSION, SHIPPED
from mtgym.models.storage import load_tree, save_tree
from mtgym.training import evaluate


@pytest.mark.parametrize(("name", "floor"), [("pretrained", 38), ("pretrained-full", 66)])
def test_the_shipped_warm_starts(name, floor):
    assert SHIPPED[name].stat().st_size <= 2_000_000
    weights = load_tree(SHIPPED[name], FORMAT_VERSION)["decoder"]["weights"]
    assert {tensor.dtype for tensor in weights.values()} == {torch.float16}
    assert evaluate(name).scores.bleu >= floor


def test_nested_data_round_trips(tmp_path):
    plain = {1: (None, 2**100, b"\x00\xff", b""), "1": [{"tensor": "x"}, 0.1, "é"]}
    shared = torch.arange(6.0).view(2, 3)
    save_tree(tmp_path / "a", [plain, shared, shared.T, np.eye(2, dtype=bool)], 1)
    loaded = load_tree(tmp_path / "a", 1)
    assert loaded[0] == plain
    assert torch.equal(loaded[1], shared) and torch.equal(loaded[2], shared.T)
    np.testing.assert_array_equal(loaded[3], np.eye(2, dtype=bool), strict=True)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    save_tree(tmp_path / "a", "old", 1)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_tree(tmp_path / "a", "new", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    assert load_tree(tmp_path / "a", 1) == "old"


def test_truncated_pickled_and_newer_files_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED["pretrained"].read_bytes()[:-100])
    torch.save({}, tmp_path / "pickle")
    save_tree(tmp_path / "newer", {}, FORMAT_VERSION + 1)
    for name, message in [("cut", "damaged"), ("pickle", "damaged"), ("newer", "Upgrade mtgym")]:
        with pytest.raises(MtgymError, match=message):
            Checkpoint.load(tmp_path / name)
