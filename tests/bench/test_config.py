"""The configuration file: what it can say, and how its mistakes are named."""

import gzip
import re
import shutil
from pathlib import Path

import pytest

from mtgym import MtgymError
from mtgym.bench.plan.tasks import make_plan
from mtgym.training import load_method

ROOT = Path(__file__).parents[2]
RLOO = 'episodes = 1000\n[[methods]]\nmethod = "rloo"\n'
SCRIPT = f"{ROOT}/examples/own_ppo.py:main"
OWN = RLOO.replace('method = "rloo"', f'script = "{SCRIPT}"')


@pytest.fixture
def rows(tmp_path):
    def plan(content):
        path = tmp_path / "my bench.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (task,) = make_plan(path, tmp_path / "runs").tasks
        return {row.label: [each.job for each in row.candidates] for row in task.rows}

    return plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RLOO.replace("episodes", "episdes"), "Did you mean 'episodes'"),
        (RLOO.replace("rloo", "rlo"), "methods[1]: Unknown method 'rlo'. Did you mean 'rloo'"),
        (RLOO + "settings.sample = 2", "Did you mean 'samples'"),
        (RLOO + 'settings.lr = "high"', "settings.lr must be a number"),
        (RLOO + "choose.lr = 0.1", "choose.lr must be a list"),
        (RLOO + "choose.lr = [0.1, -1]", "lr must be 0 or more"),
        (RLOO + "choose.lr = []", "lr must not be empty"),
        (RLOO + "choose.lr = [0.1]\nsettings.lr = 0.1", "only one of"),
        (RLOO + 'show.reward = ["bleu", "blue"]', "Did you mean 'bleu'"),
        (RLOO + 'settings.split = "test"', "Choose from: train, warmup"),
        (RLOO + "settings = { steps = 1, seconds = 1 }", "Give one budget"),
        (RLOO + '[[methods]]\nmethod = "rloo"\nsettings.lr = 0.1', "Give one a label"),
        (RLOO + '[[methods]]\nmethod = "missing.py:Agent"', "No such file"),
        (RLOO + '[[tasks]]\ninit = "pretrained-full"', 'needs track = "polish"'),
        (RLOO + '[[tasks]]\ninit = "hf:./nowhere"', "holds no config.json"),
        (RLOO + '[[tasks]]\ninit = "hf:./nowhere"\nprompt = "Spanish:"', "must hold"),
        (RLOO + "[[tasks]]\nlora = 8", "are for hf:NAME"),
        (RLOO + '[controls.mle]\nsettings.split = "train"', "the track sets"),
        (RLOO.replace("[[methods]]", "[methods]"), "methods must be a list"),
        (RLOO.replace("episodes = 1000", ""), "Give one budget"),
        ("seconds = 5\n" + RLOO, "Give one budget"),
        ("seeds = [1, 1]\n" + RLOO, "same value twice"),
        ("format = 2\n" + RLOO, "Upgrade mtgym"),
        (f"seeds = {list(range(5000))}\n" + RLOO, "limit of 10,000"),
        ('decode = ["beam(1)", "greedy"]\n' + RLOO, "same value twice"),
        ('decode = ["greedy"]\nbeams = [2]\n' + RLOO, "decode or beams"),
        ('decode = ["bean(2)"]\n' + RLOO, "decode: Unknown decoding"),
        ('select_by = "crhf"\n' + RLOO, "Unknown metric"),
        ('baseline = "rlo"\n' + RLOO, "Did you mean 'rloo'"),
        (RLOO + '[[tasks]]\ntests = ["test", "test"]', "Add a label"),
        (RLOO + '[[tasks]]\ntests = ["tset"]', "tests: Unknown split"),
        (RLOO + f'script = "{SCRIPT}"', "either method or script"),
        (OWN + "settings.lrr = 1", "Did you mean 'lr'"),
        (OWN + "settings.steps = 1", "episodes or seconds"),
        (RLOO + '[[tasks]]\ntask = "a\\u0000b"', "tasks[1].task must be text without a NUL"),
        (RLOO + '[[tasks]]\ntests = ["train"]', "of the test set train"),
        (RLOO + '[[tasks]]\ntask = "tatoeba-core"\ninit = "pretrained"', "too high"),
        (RLOO + '[[tasks]]\ntrack = "polsh"', "Did you mean 'polish'"),
        (RLOO + "[[tasks]]\nwarm_start.model.widht = 8", "Did you mean 'width'"),
        (RLOO + "settings.samples = true", "settings.samples must be a whole number, got True"),
        ("seeds = [1, -1]\n" + RLOO, "seeds[2] must be at least 0"),
        (RLOO + "label = “mine”", "line 4"),
        (RLOO.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_mistake_is_named_before_any_work(rows, tmp_path, text, message):
    with pytest.raises(MtgymError, match=re.escape(message)):
        rows(text)
    assert not (tmp_path / "runs").exists()


def test_a_file_as_windows_saves_it_gives_the_same_plan(rows):
    assert rows("\ufeff" + RLOO.strip().replace("\n", "\r\n")) == rows(RLOO)


@pytest.mark.parametrize(
    ("text", "message"), [(RLOO.replace("\n", "\r"), "CR alone"), ("\0".join(RLOO), "UTF-16")]
)
def test_a_file_in_another_form_is_refused_by_its_cause(rows, text, message):
    with pytest.raises(MtgymError, match=message):
        rows(text)


def test_each_track_has_its_controls(rows):
    def described(track):
        planned = rows(RLOO.replace("rloo", "mert") + f'[[tasks]]\ntrack = "{track}"')
        features = planned.pop("mert")[0].method_settings["feature_split"]
        return features, {label: jobs[0].settings.split for label, jobs in planned.items()}

    assert described("feedback") == (
        "warmup",
        {"more mle": "warmup", "self-training": "train", "skyline (mle)": "train"},
    )
    assert described("polish") == ("train", {"more mle": "train", "self-training": "train"})


def test_default_budgets_are_each_methods_own(rows):
    planned = rows(
        'episodes = "default"\n[controls.skyline]\nsettings.seconds = 9\n'
        '[[methods]]\nmethod = "mrt"\n[[methods]]\nmethod = "rloo"\nsettings.episodes = 1e3\n'
    )
    assert {label: jobs[0].settings.budget for label, jobs in planned.items()} == {
        "more mle": ("episodes", 80_000),
        "self-training": ("episodes", 80_000),
        "skyline (mle)": ("seconds", 9),
        "mrt": ("episodes", load_method("mrt").default_episodes),
        "rloo": ("episodes", 1000),
    }


def test_rewards_and_shown_settings_multiply_rows_and_chosen_ones_do_not(rows):
    text = 'controls = false\nrewards = ["bleu", "chrf"]\n' + RLOO
    planned = rows(text + 'show.init = ["warm-start", "none"]\nchoose.lr = [0.1, 0.2]')
    assert len(planned) == 4
    jobs = planned["rloo init=none reward=chrf"]
    assert [(j.settings.init, j.settings.reward, j.method_settings["lr"]) for j in jobs] == [
        ("none", "chrf", 0.1),
        ("none", "chrf", 0.2),
    ] * 3  # each seed chooses for itself


def test_one_wrapper_needs_no_list(rows, tmp_path):
    (tmp_path / "f.py").write_text("def g(envs): return envs\n")
    assert rows(RLOO + 'settings.wrapper = "f.py:g"')["rloo"][0].settings.wrapper == ("f.py:g",)


def test_a_range_follows_the_rows_start(rows):
    planned = rows("trials = 2\ncontrols = false\n" + RLOO + 'show.init = ["warm-start", "none"]')
    warm, cold = ([job.method_settings["kl"] for job in jobs] for jobs in planned.values())
    assert warm == pytest.approx([10 * each for each in cold])


def test_the_skyline_is_not_slowed_to_the_rate_that_spares_a_warm_start(rows):
    assert rows(RLOO)["skyline (mle)"][0].method_settings["lr"] == 3e-3
    polish = rows(RLOO.replace("rloo", "mle") + '[[tasks]]\ntrack = "polish"')
    assert polish["mle"][0].method_settings["lr"] < 1e-3


def test_the_manuals_example_is_valid(rows, folder_task):
    page = (ROOT / "docs/benchmarking.md").read_text(encoding="utf-8")
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    agent = f"{ROOT}/examples/my_agent.py:MedianBaseline"
    (folder_task.parent / "my_shaping.py").write_text("def coverage(*texts): return 0\n")
    folder_task.rename(folder_task.with_name("corpus"))
    assert "mine shaping=none" in rows(example.replace("my_agent.py:MyAgent", agent))


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/**/*.toml")), ids=lambda p: p.stem)
def test_a_shipped_configuration_is_valid(path, tmp_path, request, monkeypatch):
    if "multi30k" in path.read_text(encoding="utf-8"):
        for folder in request.getfixturevalue("outside_data").glob("multi30k*"):
            shutil.copytree(folder, tmp_path / "multi30k", dirs_exist_ok=True)
    if "tanaka" in path.read_text(encoding="utf-8"):
        (tmp_path / "tanaka").mkdir()
        for packed in request.getfixturevalue("outside_data").glob("tanaka/train.*"):
            (tmp_path / "tanaka" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.setenv("MTGYM_CACHE", str(tmp_path))
    assert make_plan(path, tmp_path).tasks
