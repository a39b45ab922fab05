"""Learning curves, and `mtgym plot`."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy import stats

from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.curves import Look, learning_curves
from mtgym.bench.report.plots import forest_plot
from mtgym.metrics import Bleu

SHAPING = Path(__file__).parents[1] / "fixtures/shaping-study-format-1"
VIEW = [("episodes", "dev_bleu")]
ROW = "reinforce baseline=none shaping=none"


@pytest.fixture(scope="module")
def section():
    return analyse(load_results(SHAPING))[0]


def test_a_row_looks_the_same_in_every_panel_and_only_controls_are_grey(section):
    looks = {}
    for axes in learning_curves(section, VIEW, Look()).axes:
        for line, name in zip(axes.lines, axes.get_legend().get_texts(), strict=True):
            looks.setdefault(name.get_text(), []).append((to_rgb(line.get_color()), line.get_ls()))
    assert len(looks[ROW]) == 2
    assert len({look for each in looks.values() for look in each}) == len(looks)
    assert all(len(set(each)) == 1 for each in looks.values())
    grey = {name for name, (((red, green, blue), _), *_) in looks.items() if red == green == blue}
    assert grey == {row.label for row in section.task.rows if row.role in ("control", "skyline")}


@pytest.mark.parametrize("band", ["interval", "range"])
def test_the_band_is_the_t_interval_or_the_range_of_the_seeds(section, band):
    row = next(row for row in section.task.rows if row.label == ROW)
    last = [run.curve["dev_bleu"][-1] for run in row.runs]
    interval = stats.t.interval(0.95, len(last) - 1, np.mean(last), stats.sem(last))
    axes = learning_curves(section, VIEW, Look(band)).axes[0]
    x, y = axes.collections[0].get_paths()[0].vertices.T
    ends = y[x == x.max()]
    assert [ends.min(), ends.max()] == pytest.approx(
        interval if band == "interval" else [min(last), max(last)]
    )


@pytest.mark.parametrize("name", ["", "a very long name for a method, " * 3])
def test_at_a_columns_width_the_legend_covers_nothing_and_stays_in_the_figure(section, name):
    figure = learning_curves(section, VIEW, Look(width=3.3, labels={ROW: name or ROW}))
    legends = [axes.get_legend().get_window_extent() for axes in figure.axes]
    for axes in figure.axes:
        axes.get_legend().remove()
    for legend in legends:
        assert all(figure.bbox.contains(*corner) for corner in legend.corners())
        assert not any(legend.overlaps(axes.get_tightbbox()) for axes in figure.axes)


def test_the_forest_draws_each_rows_gain_on_the_line_of_its_label(section):
    (axes,) = forest_plot(section).axes
    labels = {
        text.get_position()[1]: text.get_text() for text in axes.texts if text.get_ha() == "right"
    }
    drawn = {labels[y]: x for x, y in axes.collections[1].get_offsets()}
    bleu = {
        row.label: np.mean([corpus_bleu(section.task, run) for run in row.runs])
        for row in section.task.rows
    }
    control = max(bleu[label] for label in ("warm start", "more mle", "self-training"))
    assert drawn == pytest.approx({label: score - control for label, score in bleu.items()})


def corpus_bleu(task, run):
    return Bleu().score(task.statistics(run, "test", "greedy", "last", "bleu").sum(axis=0))


def test_plot_takes_new_labels_and_a_width_and_writes_no_type_3_font(tmp_path, cli):
    labels = "--label", f"{ROW}=$plain$", "--label", "more mle=", "--label", "seconds=time"
    flags = "--x", "seconds", "--width", 5, *labels
    for name in ("a.svg", "a.PDF"):
        done = cli("plot", SHAPING, *flags, "--out", tmp_path / name)
        assert done.status == 0
    svg, pdf = (tmp_path / "a.svg").read_text(), (tmp_path / "a.PDF").read_bytes()
    assert 'width="360pt"' in svg
    assert all(text in svg for text in ("<!-- $plain$ -->", "<!-- time -->", "self-training"))
    assert "more mle" not in svg
    assert b"/Type3" not in pdf
    assert b"TrueType" in pdf or b"CIDFontType2" in pdf


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--y", "dev_kl"], "dev_bleu"), (["--label", "rlo=x"], "rlo"), (["--width", "nan"], "width")],
)
def test_a_mistake_is_named(tmp_path, cli, flags, message):
    done = cli("plot", SHAPING, *flags, "--out", tmp_path / "a.pdf")
    assert (done.status, list(tmp_path.iterdir())) == (1, [])
    assert message in done.err
