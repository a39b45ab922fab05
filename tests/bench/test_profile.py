"""The profile of several tasks, on results whose true means are known."""

import csv
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from made_up_results import made_up, made_up_task
from mtgym.bench.report import profile
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.pairs import letters
from mtgym.bench.report.plots import profile_plot
from mtgym.bench.results import Try
from mtgym.bench.results.storage import FILE_NAME, save_results

VERSION_1 = Path(__file__).parents[1] / "fixtures/suite-core-version-1"
CONTROLS = {"untrained": 0.2, "shuffled": 0.3}
SPARSE = made_up_task(
    "sparse", CONTROLS | {"one": 0.8, "two": 0.5, "twin": 0.79, "idle": 0.3}, question="Why not?"
)
DENSE = made_up_task("dense", CONTROLS | {"one": 0.5, "two": 0.8, "idle": 0.3}, seed=1)
FLAT = made_up_task("flat", CONTROLS | {"one": 0.3, "two": 0.3}, seed=2)
TRACKS = analyse(made_up(SPARSE, DENSE, FLAT))


def rows(table):
    return [row for group in table.groups.values() for row in group]


def entry_of(section, label):
    return next(entry for entry in section.compared if entry.label == label)


def with_row(task, label, **changes):
    return replace(
        task, rows=tuple(replace(r, **changes) if r.label == label else r for r in task.rows)
    )


@given(st.lists(st.sampled_from(list(combinations("uvwxyz", 2))), unique=True))
def test_two_methods_share_a_letter_exactly_if_they_do_not_differ(differing):
    found = dict(zip("uvwxyz", letters("uvwxyz", differing), strict=True))
    for one, other in combinations("uvwxyz", 2):
        assert bool({*found[one]} & {*found[other]}) == ((one, other) not in differing)
    assert found["u"].startswith("a")


def test_a_task_is_ranked_by_its_return_and_judged_by_its_best_control():
    marks = {entry.label: entry.letters for entry in TRACKS[0].compared if entry.letters}
    assert marks == {"one": "a", "twin": "a", "two": "b", "idle": "c"}
    assert entry_of(TRACKS[0], "two").gain().mean == pytest.approx(0.2, abs=0.02)


def test_each_task_has_its_pick_unless_no_method_beats_the_controls():
    sparse, dense, flat = rows(profile.picks_table(TRACKS))
    assert (sparse[:2], {*sparse[3:]}) == (["sparse", "Why not?"], {"one", "twin"})
    assert dense[3:] == ["two", ""]
    assert flat[3].startswith("unclear") and flat[4] == ""


def test_a_method_whose_seed_collapsed_shares_the_best_letter_but_is_not_recommended():
    means = CONTROLS | {"steady": 0.8, "shaky": [0.8, 0.8, 0.8, 0.8, 0.0]}
    tracks = analyse(made_up(made_up_task("task", means)))
    assert entry_of(tracks[0], "shaky").letters == entry_of(tracks[0], "steady").letters
    assert rows(profile.picks_table(tracks))[0][2:] == ["steady"]


def test_the_true_best_of_many_close_methods_is_seldom_ruled_out():
    means = CONTROLS | {f"m{number}": 0.8 for number in range(6)} | {"best": 0.801}
    tasks = (made_up_task("task", means, seed=seed, sentences=10) for seed in range(100))
    picks = (rows(profile.picks_table(analyse(made_up(task))))[0] for task in tasks)
    assert sum("best" in " ".join(row) for row in picks) >= 95


def test_opposite_orders_are_listed_only_where_both_are_clear():
    assert rows(profile.reversals_table(TRACKS)) == [["one", "sparse", "two", "dense"]]
    ((finding,),) = rows(profile.reversals_table(TRACKS[::2]))
    assert finding.startswith("No two tasks")
    assert rows(profile.reversals_table(TRACKS[:1])) == []


def test_a_verdict_says_in_words_what_the_letters_say():
    assert profile.verdict(TRACKS[0], "two").endswith("better than idle; worse than one, twin.")
    assert profile.verdict(TRACKS[2], "one").endswith(
        "one is not clearly different from two; not clearly above its strongest control."
    )
    assert profile.verdict(TRACKS[1], "twin") == profile.verdict(TRACKS[1], "shuffled") == ""


def test_the_chance_of_winning_is_mann_whitneys_statistic():
    (pair,) = TRACKS[2].pairs
    wins = stats.mannwhitneyu(pair.first.answer.scores, pair.second.answer.scores).statistic
    assert pair.chance == pytest.approx(wins / 25)


def test_admission_asks_for_a_lead_over_every_control():
    sparse, _, flat = rows(profile.admission_table(TRACKS))
    assert (sparse[2], float(sparse[3]), sparse[6]) == (
        "yes",
        pytest.approx(0.5, abs=0.02),
        "5 of 6",
    )
    assert (flat[2], float(flat[5]) < 1) == ("no", True)
    erratic = {"untrained": 0.4, "shuffled": [0, 0, 0, 0.9, 0.9], "one": 0.6, "two": 0.5}
    tracks = analyse(made_up(made_up_task("task", erratic)))
    assert entry_of(tracks[0], "one").beats_controls
    assert rows(profile.admission_table(tracks))[0][2] == "no"


def test_on_dev_the_test_is_welchs_and_reads_no_test_score(tmp_path, cli):
    one, two = (row.curve("dev_reward")[:, -1] for row in DENSE.rows[2:4])
    assert profile.on_dev(TRACKS[1]).pairs[0].difference.p == pytest.approx(
        stats.ttest_ind(one, two, equal_var=False).pvalue
    )
    printed = []
    for task in (DENSE, replace(DENSE, tests=SPARSE.tests)):
        save_results(made_up(task), tmp_path)
        printed.append(cli("report", tmp_path, "--dev").out)
    assert printed[0] == printed[1] and "on dev" in printed[0] and "yes" in printed[0]
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("episodes", "scores", "mean"),
    [
        ((0, 200, 800), (0, 4, 4), 3.5),
        ((0, 400), (0, 4), 3),  # it stopped early
        ((0, 1600), (0, 4), 1),  # it overspent
        ((4, 800), (0, 4), 1.99),  # a script reports after its first step
        ((800,), (4,), None),
    ],
)
def test_sample_efficiency_is_the_mean_dev_score_over_the_budget(episodes, scores, mean):
    curve = {"episodes": episodes, "dev_reward": scores}
    runs = tuple(replace(run, curve=curve) for run in DENSE.rows[2].runs)
    (section,) = analyse(made_up(with_row(DENSE, "one", runs=runs)))
    found = entry_of(section, "one").curve_means
    assert found is None if mean is None else found == pytest.approx([mean] * 5)


def test_shared_tuning_is_flagged():
    def said(seed):
        tries = tuple(Try(settings={"lr": lr}, dev_score=0, seed=seed) for lr in (1, 2))
        return " ".join(cautions(made_up(with_row(DENSE, "one", trials=tries))))

    assert "luck of tuning" in said(None) and "luck of tuning" not in said(1)


@pytest.mark.parametrize(
    ("spent", "said"),
    [(100, None), (0, None), (80, "used only 80% of"), (125, "used 25% more than")],
)
def test_a_run_far_from_its_budget_is_flagged(spent, said):
    first, *others = (replace(run, episodes=100) for run in DENSE.rows[2].runs)
    runs = (replace(first, episodes=spent), *others)
    task = with_row(DENSE, "one", runs=runs, budget=("episodes", 100))
    found = [each for each in cautions(made_up(task)) if "one used" in each]
    assert [said in each for each in found] == ([True] if said else [])


def test_the_picture_shows_a_methods_gain_on_each_task_that_it_entered():
    sparse, dense, _ = profile_plot(TRACKS, ["twin"]).axes
    twin = entry_of(TRACKS[0], "twin")
    gain, (bars, dots) = twin.gain(), sparse.collections
    assert bars.get_segments()[0][:, 0] == pytest.approx(
        gain.mean + gain.margin * np.array([-1, 1])
    )
    assert len(dots.get_offsets()) == 1 + 4
    texts = {text.get_text() for text in sparse.texts}
    assert {"Why not?", "twin", f"{twin.answer.scores.mean():.3f} a"} <= texts
    assert "not entered" in {text.get_text() for text in dense.texts}


def test_the_report_names_the_version_and_departures_within_100_columns(tmp_path, cli):
    long = "It is called " + "very " * 30 + "different."
    save_results(made_up(with_row(SPARSE, "two", departure=long), DENSE), tmp_path)
    done = cli("report", tmp_path, "--only", "two", "--only", "one")
    assert max(map(len, done.out.splitlines()[:-1])) <= 100
    for text in (done.out, (tmp_path / "report/tables.md").read_text(encoding="utf-8")):
        assert all(each in text for each in ("example, version 2", "two †", "It is called very"))
        assert "twin" not in text
    assert cli("plot", tmp_path, "--profile", "--out", tmp_path / "all.svg").status == 0
    assert "example, version 2" in (tmp_path / "all.svg").read_text(encoding="utf-8")


def test_version_1_of_the_suite_gives_its_releases_differences_and_joins_no_other(tmp_path, cli):
    """The fixture is cut from the shipped file: 2 tasks, 7 rows and 120 sentences."""
    shutil.copy(VERSION_1 / FILE_NAME, tmp_path)
    done = cli("report", tmp_path, "--task", "multi30k")
    assert (done.status, "core, version 1" in done.out) == (0, True)

    def pairs(folder):
        with (folder / "pairs.csv").open(encoding="utf-8") as file:
            found = [row for row in csv.DictReader(file) if row["task"] == "multi30k"]
        keys = [(row["method"], row["against"], row["decoding"]) for row in found]
        figures = ([float(row[name]) for name in ("difference", "margin", "p")] for row in found)
        return dict(zip(keys, figures, strict=True))

    before, after = pairs(VERSION_1), pairs(tmp_path / "report")
    assert len(before) == 6 and all(after[key] == pytest.approx(before[key]) for key in before)
    (newer := tmp_path / "newer").mkdir()
    save_results(made_up(DENSE, suite="core, version 2"), newer)
    assert "never mixed" in cli("report", tmp_path, newer, "--out", tmp_path / "both").err
