"""Episode statistics, teachers and chosen rows, in tables and plots.

The fixture has two tasks of the post-editing example, which differ in `edit_cost`.
"""

import csv
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.curves import Look, learning_curves
from mtgym.bench.report.entries import REWARDS_ONLY, TEACHER
from mtgym.bench.report.records import records
from mtgym.bench.results.storage import save_results
from mtgym.metrics import Bleu
from mtgym.training import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_3 = FIXTURES / "benchmark-format-3"
RESULTS = load_results(FORMAT_3)
LOW, HIGH = (task.label for task in RESULTS.tasks)


@pytest.fixture
def plotted(monkeypatch, tmp_path, cli):
    """Runs `mtgym plot`, and gives the points of each line by its name in the legend."""

    def plot(folder, *flags):
        figures = []
        monkeypatch.setattr(
            "mtgym.cli.plot.rendered", lambda each, _: figures.append(each) or [b""]
        )
        done = cli("plot", folder, *flags, "--out", tmp_path / "plot.png")
        assert done.status == 0, done.err
        axes = figures[0].axes[0]
        keys = (each.get_text() for each in axes.get_legend().get_texts())
        return {key: line.get_xydata() for key, line in zip(keys, axes.lines, strict=True)}

    return plot


def row_of(task, label):
    return next(row for row in task.rows if row.label == label)


def point(task, label):
    runs = row_of(task, label).runs
    totals = [task.statistics(run, "test", "own", "last", "bleu").sum(0) for run in runs]
    edits = fmean(run.episode_statistics["test"]["own"]["edits"] for run in runs)
    return edits, Bleu().score(np.array(totals)).mean()


def test_a_statistic_is_a_column_of_every_table(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("mtgym.bench.report.writer.rendered", lambda figure, *kinds: [b"", b""])
    done = cli("report", FORMAT_3, "--out", tmp_path, "--task", HIGH)
    assert done.status == 0 and f"{LOW}," not in done.out
    task, report = RESULTS.tasks[1], tmp_path / "report"
    edits, _ = point(task, "rloo")
    texts = [
        (report / name).read_text("utf-8") for name in ("tables.md", "tables.tex", "index.html")
    ]
    for text in (done.out, *texts):
        assert any("rloo" in line and f"{edits:.3f} " in line for line in text.splitlines())

    def table(name, column):
        with (report / f"{name}.csv").open(encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row[column] == "rloo"]

    assert (report / "trade-off-1.pdf").exists()
    last, best = table("scores", "method")
    assert (float(last["edits"]), best["edits"]) == (pytest.approx(edits), "")
    for row, run in zip(table("runs", "label"), row_of(task, "rloo").runs, strict=True):
        means = run.episode_statistics["test"]["own"]
        assert float(row["edits"]) == means["edits"]


def with_statistics(row, **values):
    runs = (replace(run, episode_statistics={"test": {"own": values}}) for run in row.runs)
    return replace(row, runs=tuple(runs))


def test_a_statistic_cannot_take_a_columns_name():
    task = RESULTS.tasks[0]
    task = replace(task, rows=(with_statistics(row_of(task, "rloo"), episodes=7.0),))
    run, _ = records(analyse(replace(RESULTS, tasks=(task,))))["runs"]
    assert (run["episodes"], run["episode_episodes"]) == (1024, 7)


def test_a_line_joins_the_variants_of_an_environment_option_or_of_a_method(plotted):
    low, high = RESULTS.tasks
    lines = plotted(FORMAT_3, "--x", "edits", "--label", "Controls=")
    assert lines.keys() == {"rloo", "drops"}
    assert lines["rloo"] == pytest.approx(np.array([point(high, "rloo"), point(low, "rloo")]))
    assert lines["drops"] == pytest.approx(np.array([point(low, f"drops n={n}") for n in (6, 2)]))
    (only,) = plotted(FORMAT_3, "--x", "edits", "--task", LOW, "--only", "rloo").values()
    assert only == pytest.approx(np.array([point(low, "rloo")]))


@pytest.mark.parametrize(("edits", "along"), [(0.5, 0), (1.5, 0.25), (3.0, 1), (3.1, None)])
def test_a_curve_gives_other_rows_their_gain_at_an_equal_statistic(edits, along):
    low, high = RESULTS.tasks
    poor, good = (row_of(low, f"drops n={n}") for n in (2, 6))
    curve = replace(low, rows=(with_statistics(poor, edits=1.0), with_statistics(good, edits=3.0)))
    twin = replace(with_statistics(poor, edits=3.5), label="drops n=2, shuffled", role="control")
    curve = replace(curve, rows=(*curve.rows, twin))
    agent = replace(high, rows=(with_statistics(row_of(high, "rloo"), edits=edits),))
    _, section = analyse(replace(RESULTS, tasks=(curve, agent)))
    gains = section.entries[0].statistics.get("BLEU over drops")
    if along is None:
        assert gains is None
    else:
        line = (1 - along) * point(low, poor.label)[1] + along * point(low, good.label)[1]
        assert gains.mean() == pytest.approx(point(high, "rloo")[1] - line)


def test_points_of_different_test_sets_share_no_plot(tmp_path, cli):
    low, high = RESULTS.tasks
    other = replace(high, tests={"test": replace(high.tests["test"], digest="other")})
    save_results(replace(RESULTS, tasks=(low, other)), tmp_path)
    assert "Choose a --task" in cli("plot", tmp_path, "--x", "edits").err


@pytest.mark.parametrize("name", ["dev_bleu", "dev_statistics/edits", "dev_reward"])
def test_a_curve_is_the_mean_over_seeds_of_what_was_logged(name, plotted):
    curves = [run.curve for run in row_of(RESULTS.tasks[0], "rloo").runs]
    expected = np.mean([[each["episodes"], each[name]] for each in curves], axis=0).T
    lines = plotted(FORMAT_3, "--task", LOW, "--y", name, "--only", "rloo")
    assert list(lines) == ["rloo"]
    assert lines["rloo"] == pytest.approx(expected)


def test_dev_reward_is_plotted_as_the_runs_logged_it(unbroken, plotted):
    runs = {path.parent for path in unbroken.out.glob("runs/mine-*/test-*")}
    logs = [
        [each["dev_reward"] for each in RunFolder(run).metrics() if "dev_reward" in each]
        for run in runs
    ]
    assert len(logs) == 2
    line = plotted(unbroken.out, "--y", "dev_reward")["Mine"]
    assert line[:, 1] == pytest.approx(np.mean(logs, axis=0))


def test_a_method_with_a_teacher_is_ranked_apart():
    results = load_results(FIXTURES / "suite-core-version-1")
    task = results.tasks[0]
    plain = row_of(task, "rloo")
    skyline = next(row for row in task.rows if row.role == "skyline")
    taught = replace(plain, label="taught", uses_teacher=True)
    control = replace(taught, label="shuffled", role="control", runs=skyline.runs)
    rows = (*task.rows, taught, control)
    section = analyse(replace(results, tasks=(replace(task, rows=rows),)))[0]
    pupils = [entry for entry in section.entries if entry.group == TEACHER]
    assert [entry.label for entry in pupils] == ["taught", "shuffled"]
    assert (pupils[0].sees, pupils[0].against["last"]) == ("rewards and a teacher", "shuffled")
    assert not any("shuffled" in e.gains for e in section.entries if e.group == REWARDS_ONLY)
    assert ["taught"] in [[entry.label for entry in ranked] for ranked in section.rivals]
    panels = learning_curves(section, [("episodes", "dev_bleu")], Look()).axes
    assert TEACHER in [axes.get_title("left") for axes in panels]


def test_showing_fewer_methods_makes_no_p_value_smaller():
    results = load_results(FIXTURES / "baselines-study-format-1")
    only = [row.label for row in results.tasks[0].rows if row.role == "method"][:2]
    whole, part = analyse(results)[0], analyse(results, only)[0]
    kept = [e for e in whole.entries if e.label in only or e.row.role != "method"]
    assert [(e.label, e.gain()) for e in part.entries] == [(e.label, e.gain()) for e in kept]
    (pair,) = records([part])["pairs"]
    assert pair["p_holm"] == whole.pairs[0].difference.holm > pair["p"]


def test_a_wrong_label_is_refused_before_anything_is_written(tmp_path, cli):
    for flag in ("--only", "--task"):
        done = cli("report", FORMAT_3, "--out", tmp_path, flag, "rlo")
        assert (done.status, list(tmp_path.iterdir())) == (1, [])
        assert "'rlo'" in done.err
