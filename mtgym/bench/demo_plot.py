"""The demo's learning curves."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from mtgym.bench.demo import Result

_LINE_STYLES = {"agent": "-", "baseline": "-.", "control": ":", "skyline": "--"}


def plot_learning_curves(results: Sequence[Result], path: Path) -> None:
    """Two panels, so that methods that read references are never ranked with those that do not."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for colour, result in enumerate(results):
        entry = result.entry
        axes = left if entry.sees in ("rewards", "nothing") else right
        points = [record for record in result.records if "dev_bleu" in record]
        role = "a beam, fitted to dev" if "dev" in entry.sees else entry.role
        axes.plot(
            [point["episodes"] for point in points],
            [point["dev_bleu"] for point in points],
            _LINE_STYLES[entry.role],
            color=f"C{colour}",
            marker="o",
            markersize=3,
            label=f"{entry.label} ({role}): test {result.after.scores.bleu:.1f}",
        )
    start = results[0].before.scores.bleu
    figure.suptitle(
        f"Tatoeba Spanish-English, one seed, from a warm start of {start:.1f} test BLEU"
    )
    for axes, title in ((left, "Without references"), (right, "With references")):
        axes.set(title=title, xlabel="episodes", ylabel="dev BLEU")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.locator_params(axis="x", nbins=5)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    figure.savefig(path, dpi=110)
