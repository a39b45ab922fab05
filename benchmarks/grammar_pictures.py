"""Draw the stored results of the grammar's two studies into docs/images."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mtgym.bench import load_results
from mtgym.data.tasks.grammar import Grammar
from mtgym.metrics import Bleu

RESULTS, IMAGES = Path(__file__).parent / "results", Path(__file__).parents[1] / "docs/images"
PAYMENTS = (
    "terminal\nreward",
    "potential for\nits discount",
    "undiscounted\nincrements",
    "careless\nbonus",
)


def scores(task, row) -> np.ndarray:
    """Each seed's test BLEU."""
    rows = [task.statistics(run, "test", "greedy", "last", "bleu") for run in row.runs]
    return Bleu().score(np.sum(rows, axis=1))


def draw_line(panel, places, values, label: str, number: int) -> None:
    """The mean over seeds, with a bar from the worst to the best."""
    means = np.array([each.mean() for each in values])
    bars = np.abs([[each.min(), each.max()] for each in values] - means[:, None]).T
    shifted = np.add(places, 0.05 * (number - 1.5))
    panel.errorbar(
        shifted, means, bars, marker="osD^"[number], ms=4, color=f"C{number}", label=label
    )


def shaping() -> Figure:
    (task,) = load_results(RESULTS / "grammar-shaping").tasks
    figure, rows = Figure(figsize=(12, 3.6), layout="constrained"), task.rows[1:]
    for panel, gamma in zip(figure.subplots(1, 3, sharey=True), (0.3, 0.9, 1.0), strict=True):
        for number, method in enumerate(dict.fromkeys(row.method for row in rows)):
            own = [r for r in rows if (r.method, r.settings["gamma"]) == (method, gamma)]
            if gamma == 1:  # the two potentials are then the same
                own.insert(1, own[1])
            draw_line(panel, range(len(own)), [scores(task, r) for r in own], method, number)
        panel.set_xticks(range(len(PAYMENTS)), PAYMENTS, fontsize="small")
        panel.set_title(f"γ = {gamma}")
    return figure


def dials() -> Figure:
    default, *turned = load_results(RESULTS / "grammar-dials").tasks
    by_dial = {}
    for task in turned:
        dial, value = task.label.split("=")
        by_dial.setdefault(dial, {getattr(Grammar(), dial): default})[int(value)] = task
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True).flat
    for panel, (dial, tasks) in zip(panels, by_dial.items(), strict=True):
        start, *agents = zip(*([scores(t, r) for r in t.rows] for t in tasks.values()), strict=True)
        panel.plot(start, "k:", label="mle, on the references")
        for number, (row, values) in enumerate(zip(default.rows[1:], agents, strict=True)):
            draw_line(panel, range(len(tasks)), values, row.label, number)
        panel.set_xticks(range(len(tasks)), list(tasks))
        panel.set_xlabel(dial)
    return figure


if __name__ == "__main__":
    for name, figure in {"grammar-shaping": shaping(), "grammar-dials": dials()}.items():
        for panel in figure.axes:
            panel.set_ylim(-4, 104)
            panel.grid(alpha=0.3)
        figure.supylabel("test BLEU", fontsize="medium")
        keys = figure.axes[0].get_legend_handles_labels()
        figure.legend(*keys, loc="outside upper center", ncols=5, frameon=False)
        figure.savefig(IMAGES / f"{name}.png", dpi=100)
