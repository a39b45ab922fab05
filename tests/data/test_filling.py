"""`export` and `prepare` fill a folder. No fault may leave it blocked, or remove a user's file."""

import errno
import shutil
from pathlib import Path

import pytest

from mtgym import MtgymError
from mtgym.files import filling


def fill(folder):
    with filling(folder, last="config") as scratch:
        for name in ("config", "tokens", "weights"):
            (scratch / name).write_text(name)
    return sorted(path.name for path in folder.iterdir())


def test_a_kill_at_any_rename_leaves_nothing_usable_and_nothing_in_the_way(tmp_path, monkeypatch):
    rename, killed = Path.rename, []

    def copy_then_rename(path, target):
        killed.append(shutil.copytree(tmp_path / "out", tmp_path / str(len(killed))))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_then_rename)
        whole = fill(tmp_path / "out")
    assert whole == ["config", "tokens", "weights"] and len(killed) == 3
    for folder in killed:
        assert not (folder / "config").exists()
        assert fill(folder) == whole


def test_a_scratch_folder_that_was_left_is_cleared(tmp_path):
    (tmp_path / ".partial").mkdir()
    (tmp_path / ".partial" / "weights").write_text("half")
    assert fill(tmp_path) == ["config", "tokens", "weights"]


@pytest.mark.parametrize("name", ["notes", ".hidden", ".partial-notes", ".partial_results"])
def test_a_users_file_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(MtgymError, match="not an empty folder"):
        fill(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_full_disk_is_one_message_and_leaves_no_folder(tmp_path):
    refusal = pytest.raises(MtgymError, match=r"Cannot write to .*out: No space")
    with refusal, filling(tmp_path / "out") as scratch:
        (scratch / "weights").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(tmp_path.iterdir())


def test_a_second_writer_is_refused_and_disturbs_nothing(tmp_path):
    with filling(tmp_path) as scratch:
        (scratch / "weights").write_text("whole")
        with pytest.raises(MtgymError, match="Another process"):
            fill(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]
