"""Shares of the gap, their intervals and the letters, on simulated systems."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mtgym.bench import load_results
from mtgym.bench.report.analysis import CONTROLS, REWARDS_ONLY, Entry, Section, analyse
from mtgym.bench.report.leaderboard import OVERALL, Leaderboard, leaderboards, letters
from mtgym.bench.report.leaderboard_views import verdict
from mtgym.bench.report.plots import leaderboard_plot
from mtgym.bench.results.significance import scored
from mtgym.bench.suite import Suite

# The warm start, the skyline, and two methods that close 0.5 and 0.3 of the gap on average.
TASKS = {"wide": (40, 50, 46, 42), "narrow": (10, 13, 11.2, 11.2)}
ROWS = {"start": "start", "skyline": "skyline", "one": "method", "two": "method"}


def simulated_sections(rng, tasks=TASKS, seeds=5, sentences=200):
    sections = []
    for task, means in tasks.items():
        difficulty, entries = rng.normal(0, 20, sentences), []
        for (label, role), mean in zip(ROWS.items(), means, strict=True):
            count = 1 if role == "start" else seeds
            values = mean + difficulty + rng.normal(0, 2, (1, sentences))
            if role != "start":
                values = (
                    values + rng.normal(0, 0.2, (count, 1)) + rng.normal(0, 4, (count, sentences))
                )
            row, group = (
                SimpleNamespace(label=label, role=role, settings={}, tuned_decoding=None),
                CONTROLS,
            )
            entry = Entry(row, "greedy", label, REWARDS_ONLY if role == "method" else group, "")
            entry.scored["last", "bleu"] = scored(values, is_fixed=role == "start")
            entries.append(entry)
        about = SimpleNamespace(label=task, budgets=(), has_unequal_tuning=False)
        sections.append(Section(about, "test", "greedy", entries))
    return sections


def simulated(*arguments):
    return Leaderboard(simulated_sections(*arguments))


def test_the_intervals_cover_the_true_shares_about_19_times_in_20():
    rng = np.random.default_rng(0)
    boards = [simulated(rng) for _ in range(400)]
    truths = {("narrow", "one"): 0.4, (OVERALL, "one"): 0.5, (OVERALL, "one", "two"): 0.2}
    for place, truth in (truths | {("narrow", "one", "two"): 0.0}).items():
        shares = [board.share(*place) for board in boards]
        assert 0.92 <= np.mean([abs(each.mean - truth) <= each.margin for each in shares]) <= 0.98


def test_the_ends_of_the_gap_are_exact_and_the_better_method_leads():
    board = simulated(np.random.default_rng(0))
    for label, share in {"start": 0, "skyline": 1}.items():
        found = board.share(OVERALL, label)
        assert (found.mean, found.margin) == pytest.approx((share, 0), abs=1e-6)
    assert board.groups[REWARDS_ONLY] == ["one", "two"]
    assert board.letters["wide", REWARDS_ONLY] == {"one": "a", "two": "b"}
    assert board.letters["narrow", REWARDS_ONLY] == {"one": "a", "two": "a"}


def test_the_plot_draws_each_share_with_its_interval_and_letters():
    board = simulated(np.random.default_rng(0))
    for axes, scope in zip(leaderboard_plot(board).axes, board.scopes, strict=True):
        ((_, _, (bars,)),) = axes.containers
        shares = [board.share(scope, label) for label in ("one", "two")]
        ends = [[each.mean - each.margin, each.mean + each.margin] for each in shares]
        assert np.array(bars.get_segments())[..., 0] == pytest.approx(np.array(ends))
        marks = [text.get_text() for text in axes.texts[-2:]]
        assert marks == [board.letters[scope, REWARDS_ONLY][label] for label in ("one", "two")]
        assert axes.get_title() == scope


def test_the_chance_of_winning_is_mann_whitneys_statistic_averaged_over_tasks():
    board = simulated(np.random.default_rng(1))
    wins = [
        stats.mannwhitneyu(*(rows[each].scored["last", "bleu"].scores for each in ("one", "two")))
        for rows in board.entries.values()
    ]
    assert board.chance(OVERALL, "one", "two") == pytest.approx(
        np.mean([each.statistic for each in wins]) / 25
    )


def test_a_method_that_lacks_a_task_has_no_overall_share():
    sections = simulated_sections(np.random.default_rng(0))
    del sections[1].compared[2]
    board = Leaderboard(sections)
    assert board.share(OVERALL, "one") is None and board.share("wide", "one") is not None
    assert (board.groups[REWARDS_ONLY], board.pairs[OVERALL, REWARDS_ONLY]) == (["two", "one"], [])


@given(st.lists(st.sampled_from(list(combinations("uvwxyz", 2))), unique=True))
def test_two_methods_share_a_letter_exactly_if_they_do_not_differ(differing):
    found = letters(list("uvwxyz"), differing)
    for one, other in combinations("uvwxyz", 2):
        assert bool({*found[one]} & {*found[other]}) == ((one, other) not in differing)
    assert found["u"].startswith("a")


def test_a_narrow_gap_does_not_hide_a_difference_on_its_task():
    board = simulated(np.random.default_rng(0), {"flat": (40, 40.3, 45, 40)})
    assert board.letters["flat", REWARDS_ONLY] == {"one": "a", "two": "b"}


def test_a_task_that_is_listed_twice_adds_no_evidence():
    results = load_results(Path(__file__).parents[2] / "benchmarks/results/feedback")
    rows = tuple(row for row in results.tasks[0].rows if row.role != "method")
    task = replace(results.tasks[0], rows=rows)
    boards = leaderboards(analyse(replace(results, tasks=(task, replace(task, label="again")))))
    assert [list(board.scopes) for board in boards] == [[task.label], ["again"]]


def test_a_verdict_says_in_words_what_the_letters_say():
    results = replace(Suite.open("core", ["tatoeba-core"]).results, decodings=("greedy",))
    (board,) = leaderboards(analyse(results))
    marks = board.letters["tatoeba-core", REWARDS_ONLY]
    bleu = {label: board.entries["tatoeba-core"][label].score("last", "bleu") for label in marks}
    for label in marks:
        text = verdict(board, label).partition(f"{label} is ")[2].removesuffix(".")
        clauses = [re.fullmatch(r"(.* (?:than|from)) (.*)", each) for each in text.split("; ")]
        said = {other: clause[1] for clause in clauses for other in clause[2].split(", ")}
        assert said.keys() == marks.keys() - {label}
        for other, outcome in said.items():
            differs = "better than" if bleu[label].mean > bleu[other].mean else "worse than"
            alike = {*marks[label]} & {*marks[other]}
            assert outcome == ("not clearly different from" if alike else differs)

    board.entries["tatoeba-core"]["rloo"].holm.clear()
    assert verdict(board, "rloo").endswith("above its strongest control on tatoeba-core.")
    assert verdict(board, "warm start") == verdict(board, "absent") == ""
