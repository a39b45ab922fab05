"""`trials`: as many tries on dev for every row."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.bench.plan.search import Range, design
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from small_benchmarks import TASK

HEAD = "episodes = 16\nseeds = [1]\nevaluations = 1\n"
RLOO = '[[methods]]\nmethod = "rloo"\n'


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.floats(0.1, 100), st.integers(-5, 5), st.integers(0, 99))
def test_tries_are_distinct_and_within_their_ranges_in_any_order(low, span, least, seed):
    space = {"x": Range(low, low + span), "n": Range(least, least + 3), "kind": (None, ("a",))}
    tries = design(space, 5, seed)
    assert tries == design(dict(reversed(space.items())), 5, seed) != design(space, 5, seed + 1)
    assert len({repr(each) for each in tries}) == 5
    for each in tries:
        assert low <= each["x"] <= low + span
        assert each["n"] in range(least, least + 4)
        assert each["kind"] in space["kind"]


@pytest.mark.parametrize("seed", range(5))
def test_each_part_of_each_range_gets_one_try(seed):
    tries = design({"lr": Range(1e-6, 1.0), "n": Range(0, 5)}, 6, seed)
    assert sorted(math.floor(math.log10(each["lr"])) for each in tries) == list(range(-6, 0))
    assert sorted(each["n"] for each in tries) == list(range(6))
    assert [each["lr"] for each in design({"lr": Range(1e-6, 1.0)}, 6, seed)] == [
        each["lr"] for each in tries
    ]
    assert design({"n": (1, 2, 3)}, 9, seed) == [{"n": 1}, {"n": 2}, {"n": 3}]


@pytest.mark.parametrize("ends", [(0.99, 0.999), (0.9, 1.0), (-1.0001, -1.0), (1e6, 1e6 + 1)])
def test_a_narrow_range_gives_every_try_and_not_only_its_ends(ends):
    tries = {each["x"] for each in design({"x": Range(*ends)}, 6, 0)}
    assert len(tries) == 6
    assert ends[0] <= min(tries) < max(tries) <= ends[1]


def test_each_seed_reports_the_best_of_its_own_tries_and_none_is_run_twice(project):
    scst = '[[methods]]\nmethod = "scst"\nsettings.kl = 0\nchoose.lr = { low = 0.01, high = 1 }\n'
    head = "episodes = 48\nseeds = [1, 2]\nevaluations = 1\ntrials = 2\ntensorboard = true\n"
    results, _ = project.again(f"{head}controls = false\n{TASK}{scst}settings.batch_size = 4\n")
    (task,) = results.tasks
    row = task.rows[-1]
    assert task.tries == {"scst": 2}
    assert len({each.settings["lr"] for each in row.trials}) == 4
    assert all(each.settings.keys() == {"lr", "temperature"} for each in row.trials)
    for run in row.runs:
        own = [each for each in row.trials if each.seed == run.seed]
        best = max(own, key=lambda each: each.dev_score)
        assert [each for each in own if each.chosen] == [best]
        assert run.settings == best.settings
        assert run.curve["dev_bleu"][-1] == best.dev_score
        assert run.curve["episodes"][-1] <= 48
    assert "unequal" not in analyse(results)[0].title
    assert list(project.out.glob("tensorboard/scst lr=* *, seed 1/events.*"))
    assert project.again() == (results, [])


def planned_rows(folder, text):
    (folder / "bench.toml").write_text(text)
    return {row.label: row for row in make_plan(folder / "bench.toml", folder).tasks[0].rows}


def test_tuning_seeds_make_one_choice_for_all_seeds_and_controls_are_tuned_too(tmp_path):
    head = "episodes = 16\nseeds = [1, 2, 3]\ntuning_seeds = [7]\ntrials = 2\n"
    rows = planned_rows(tmp_path, head + RLOO)
    assert rows.keys() == {"more mle", "self-training", "skyline (mle)", "rloo"}
    for row in rows.values():
        assert [seed for _, seed in row.jobs()] == [7, 7]
        assert row.choosers == dict.fromkeys((1, 2, 3), (7,))


def test_a_task_gives_its_budget_settings_and_ranges_to_all_that_take_them(tmp_path):
    (tmp_path / "own.py").write_text("def main(trial, lr, gamma=1.0):\n    pass\n")
    task = (
        '[[tasks]]\nlabel = "here"\nenv = "mtgym/Grammar-v0"\nepisodes = 99\n'
        'settings = { shaping = "potential", gamma = 0.3 }\nranges.lr = { low = 0.1, high = 0.2 }\n'
        '[[tasks]]\nlabel = "there"\n'
    )
    others = """
        [[methods]]
        method = "dqn"
        [[methods]]
        method = "ppo"
        settings = { gamma = 0.9, lr = 0.5 }
        [[methods]]
        script = "own.py:main"
        label = "own"
        tasks = ["here"]
        control = true
        [[methods]]
        method = "scst"
        tasks = ["there"]
    """
    rows = planned_rows(tmp_path, f"{HEAD}trials = 2\ncontrols = false\n{task}{RLOO}{others}")
    gammas = {label: row.settings.get("gamma") for label, row in rows.items()}
    assert gammas == {"rloo": None, "dqn": 0.3, "ppo": 0.9, "own": 0.3}  # rloo refuses a discount
    rates = {n: [job.method_settings["lr"] for job, _ in row.jobs()] for n, row in rows.items()}
    assert rates["rloo"] == rates["dqn"] == rates["own"] != rates["ppo"] == [0.5, 0.5]
    assert all(0.1 <= each <= 0.2 for each in rates["rloo"])
    runs = [job.settings for row in rows.values() for job, _ in row.jobs()]
    assert {(each.episodes, each.shaping) for each in runs} == {(99, "potential")}
    assert rows["own"].role == "control"


@pytest.mark.parametrize(
    "line", ["settings.shapng = 'x'", "settings.gamma = 3.0", "ranges.lrr = { low = 1, high = 2 }"]
)
def test_a_tasks_setting_that_no_method_takes_is_refused(tmp_path, line):
    with pytest.raises(MtgymError, match=r"no method takes the task's (shapng|gamma|lrr)"):
        planned_rows(tmp_path, f"{HEAD}trials = 2\ncontrols = false\n[[tasks]]\n{line}\n{RLOO}")


def test_a_method_with_more_tries_than_a_control_is_flagged(unbroken):
    assert "unequal tuning" in analyse(unbroken.results)[0].title
    assert any("more mle 2, self-training 1, Mine 2." in c for c in cautions(unbroken.results))


@pytest.mark.parametrize(
    ("trials", "choose", "message"),
    [
        ("", "lr = { low = 0.1, high = 1 }", "needs trials"),
        ("trials = 0", "lr = [0.1]", "at least 1"),
        ("trials = 20_000", "lr = [0.1]", "limit of 10,000"),
        ("trials = 2", "lr = { low = 1, high = 0.1 }", "choose.lr: .* low < high"),
        ("trials = 2", "lr = { low = 1e-4, high = inf }", "choose.lr: .* finite"),
        ("trials = 2", "lr = { low = nan, high = 1 }", "choose.lr: .* finite"),
        ("trials = 2", "lr = { low = 1 }", "high is missing"),
        ("trials = 2", "batch_size = { low = 1, high = 2.5 }", "whole number"),
        ("trials = 2", "temperature = { low = 0, high = 1 }", "must be positive"),
    ],
)
def test_a_wrong_range_is_refused_before_any_training(tmp_path, trials, choose, message):
    text = f'{HEAD}{trials}\ncontrols = false\n{RLOO}choose.{choose}\n[[tasks]]\ntask = "tiny"\n'
    (tmp_path / "bench.toml").write_text(text)
    with pytest.raises(MtgymError, match=message):
        make_plan(tmp_path / "bench.toml", tmp_path)
