"""`trials`: as many tries on dev for every row."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.bench.plan.search import Range, propose
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from small_benchmarks import TASK

HEAD = "episodes = 16\nseeds = [1]\nevaluations = 1\n"
RLOO = '[[methods]]\nmethod = "rloo"\n'


def searched(space, score, count):
    tried = []
    while len(tried) < count and (found := propose(space, tried)):
        tried.append((found, score(found)))
    return [found for found, _ in tried]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.floats(0.1, 100), st.integers(-5, 5))
def test_tries_are_distinct_repeatable_and_within_their_ranges(low, span, least):
    space = {"x": Range(low, low + span), "n": Range(least, least + 3), "kind": (None, ("a",))}
    tries = searched(space, lambda found: None if found["kind"] else found["x"], 5)
    assert tries == searched(space, lambda found: None if found["kind"] else found["x"], 5)
    assert len({repr(each) for each in tries}) == 5
    for each in tries:
        assert low <= each["x"] <= low + span
        assert each["n"] in range(least, least + 4)
        assert each["kind"] in space["kind"]


def test_the_search_moves_towards_high_scores_and_ends_when_a_list_is_used_up():
    def distance(found):
        return abs(math.log10(found["lr"]) + 5)

    late = searched({"lr": Range(1e-6, 1.0)}, lambda found: -distance(found), 25)[15:]
    assert sorted(map(distance, late))[5] < 1  # at random, a third are this close
    assert sorted(each["n"] for each in searched({"n": (1, 2, 3)}, len, 9)) == [1, 2, 3]


@pytest.mark.parametrize("ends", [(0.99, 0.999), (0.9, 1.0), (-1.0001, -1.0), (1e6, 1e6 + 1)])
def test_a_narrow_range_gives_every_try_and_not_only_its_ends(ends):
    tries = {each["x"] for each in searched({"x": Range(*ends)}, lambda found: found["x"], 6)}
    assert len(tries) == 6
    assert ends[0] <= min(tries) < max(tries) <= ends[1]


def test_every_row_gets_its_tries_from_its_defaults_on_and_none_is_run_twice(project):
    scst = '[[methods]]\nmethod = "scst"\nsettings.kl = 0\nchoose.lr = { low = 0.01, high = 1 }\n'
    head = HEAD + "trials = 2\ntensorboard = true\ncontrols.skyline = false\n"
    results, _ = project.again(head + TASK + RLOO + scst)
    (task,) = results.tasks
    assert task.tries == {"more mle": 2, "self-training": 2, "rloo": 2, "scst": 2}
    *_, rloo, scst = task.rows
    assert rloo.trials[0].settings == {"lr": 5e-4, "temperature": 0.8, "kl": 0.03}
    assert all(each.settings.keys() == {"lr", "temperature"} for each in scst.trials)
    assert all(0.01 <= each.settings["lr"] <= 1 for each in scst.trials)
    best = max(scst.trials, key=lambda each: each.dev_score)
    assert scst.settings | best.settings == scst.settings
    assert scst.runs[0].curve["dev_bleu"][-1] == best.dev_score
    assert "unequal" not in analyse(results)[0].title
    assert list(project.out.glob("tensorboard/rloo lr=0.0005 *, seed 1/events.*"))
    assert project.again() == (results, [])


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
