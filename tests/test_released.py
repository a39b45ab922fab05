"""What each release offered, as stored in `fixtures`, is still there."""

import json
from pathlib import Path

import grimp
import pytest

from public_surface import surface

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("public-*.json"))


@pytest.fixture(scope="module")
def today():
    return surface()


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_bytes())


def test_every_name_can_be_called_as_it_could_be(today, released):
    assert released["names"].keys() - today["names"].keys() == set()
    for path, before in released["names"].items():
        now = today["names"][path]
        order_before, order_now = ([n for n, places, _ in each if places] for each in (before, now))
        assert order_now[: len(order_before)] == order_before, path
        assert {name for name, *_ in before} <= {name for name, *_ in now}, path
        needed_before, needed_now = ({n for n, _, needs in each if needs} for each in (before, now))
        assert needed_now <= needed_before, path


def test_every_flag_environment_and_setting_is_kept_with_its_default(today, released):
    for command, flags in released["flags"].items():
        assert set(flags) <= set(today["flags"][command]), command
    for name, settings in released["methods"].items():
        assert today["methods"][name] | settings == today["methods"][name], name
    for part in ("environments", "commands"):
        assert set(released[part]) <= set(today[part])


def test_a_users_setting_keeps_its_flag_when_runs_gain_one_of_that_name(tmp_path, cli):
    (tmp_path / "agent.py").write_text(
        "from dataclasses import dataclass\n"
        "from mtgym.training import PolicyGradient\n"
        "@dataclass(kw_only=True)\n"
        "class Mine(PolicyGradient):\n"
        "    metric: float = 1.0\n"
        "    def advantages(self, context, rollout):\n"
        "        return self.metric * rollout.totals\n"
    )
    command = "train", f"{tmp_path}/agent.py:Mine", "--task", "tiny", "--out", tmp_path / "run"
    assert cli(*command, "--steps", 1, "--metric", 0.5).status == 0
    assert cli(*command, "--steps", 2, "--resume").status == 0
    saved = json.loads((tmp_path / "run/run.json").read_bytes())
    assert (saved["method_settings"]["metric"], saved["settings"]["metric"]) == (0.5, [])
    assert "metric = 2.0" in cli(*command, "--steps", 3, "--resume", "--metric", 2).err


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph("mtgym", "mtgym_agents", "mtgym_baselines", cache_dir=None)
    circles = [
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(other, module)
    ]
    assert circles == []
