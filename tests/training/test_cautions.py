"""Settings that would mislead get a warning, and a user's failing code gets a message."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch

from mtgym import MtgymError
from mtgym.errors import MtgymWarning
from mtgym.models.storage import copy_to_cpu
from mtgym.training import RunSettings, train
from mtgym.training.user_state import restore_objects, save_objects


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("rloo", {"shaping": "potential(gamma=0.5)"}, "changes which translation is best"),
        ("mle", {"shaping": "potential"}, "--shaping had no effect"),
    ],
)
def test_a_shaping_that_cannot_do_its_job_is_named(tmp_path, method, settings, message):
    with pytest.warns(MtgymWarning, match=message):
        train(method, tmp_path, RunSettings(task="tiny", steps=1, **settings))


def test_a_wrapper_that_raises_is_named_with_its_sentences(tmp_path):
    (tmp_path / "broken.py").write_text(
        "from gymnasium.wrappers.vector import TransformReward\n"
        "def wrap(envs): return TransformReward(envs, lambda rewards: 1 // 0)\n"
    )
    settings = RunSettings(task="tiny", steps=1, wrapper=(f"{tmp_path}/broken.py:wrap",))
    with pytest.raises(MtgymError, match=r"wrapper raised ZeroDivisionError.*sentences \d"):
        train("rloo", tmp_path / "run", settings)


def test_a_command_with_a_repeatable_flag_resumes(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def Over(_, sources, prefixes): return prefixes.shape[1] >= sources.lengths[:, None]\n"
    )
    command = ["train", "mert", "--task", "tiny", "--steps", 2, "--out", tmp_path / "run"]
    command += ["--feature", f"{tmp_path}/mine.py:Over"]
    assert [cli(*command).status, cli(*command, "--resume").status] == [0, 0]


def test_a_users_state_is_saved_or_its_loss_is_named():
    def made():
        return SimpleNamespace(draws=random.Random(1), mean=torch.zeros(2), seen=defaultdict(set))

    used, fresh = made(), made()
    used.draws.random(), used.mean.add_(3), used.seen["a"].add(1)
    with pytest.raises(MtgymError, match=r"Cannot resume: .*seen has changed"):
        restore_objects([made()], copy_to_cpu(save_objects([used])), "wrappers")
    used.seen.clear()
    saved = copy_to_cpu(save_objects([used]))
    restore_objects([fresh], saved, "wrappers")
    assert (fresh.draws.random(), fresh.mean.tolist()) == (used.draws.random(), [3, 3])


def test_a_method_without_the_dataclass_decorator_is_named(cli, tmp_path):
    (tmp_path / "bare.py").write_text(
        "from typing import ClassVar\n"
        "from mtgym.training import PolicyGradient\n"
        "class Bare(PolicyGradient):\n"
        "    family: ClassVar[str] = 'mine'\n"
        "    lr: float = 1e-5\n"
        "    decay: float = 0.9\n"
    )
    result = cli("check", f"{tmp_path}/bare.py:Bare", "--decay", 0.5)
    assert "lacks @dataclass(kw_only=True), so these are not its settings: lr, decay." in result.err


@pytest.mark.parametrize("name", ["sheet", "sheet/all.tsv"])
def test_a_corpus_that_is_not_split_is_told_how_to_be(cli, tmp_path, name):
    (tmp_path / "sheet").mkdir()
    (tmp_path / "sheet/all.tsv").write_text("Hund\tdog\n")
    result = cli("train", "mle", "--task", tmp_path / name, "--out", tmp_path / "run")
    assert result.status == 1
    assert "mtgym prepare FILE" in result.err
