"""A leaderboard as tables, in words, as a picture and as flat records."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mtgym.bench.report.analysis import CONTROLS, Entry, in_words
from mtgym.bench.report.leaderboard import Leaderboard
from mtgym.bench.report.plots import as_label, group_colour, ruled
from mtgym.bench.report.tables import Table
from mtgym.bench.results.significance import Estimate


def title_of(board: Leaderboard) -> str:
    sections = board.sections.values()
    parts = ["Leaderboard", in_words(board.decoding)]
    parts += ["unequal budgets"] * any(each.has_unequal_budgets for each in sections)
    parts += ["unequal tuning"] * any(each.task.has_unequal_tuning for each in sections)
    return ", ".join(parts)


def ranking_table(board: Leaderboard) -> Table:
    def rows(group: str) -> Iterator[list[str]]:
        marks = {scope: board.letters(scope, group) for scope in board.scopes}
        for label in board.groups[group]:
            scores = [_bleu(board, task, label, marks[task]) for task in board.entries]
            share = board.share(board.summary, label)
            mark = marks[board.summary].get(label, "") * (len(board.entries) > 1)
            yield [label, *scores, f"{_percent(share)} {mark}".strip()]

    note = (
        "Test BLEU of the last checkpoints, as means over seeds. Methods of one group differ if "
        "they share no letter in a column: p < 0.05, Holm-corrected across all the group's pairs. "
        "A shared letter means only that no difference was found. † marks a method that is not "
        "clearly above its strongest control. The gap is from the warm start to the skyline; the "
        "share of it is a mean over the tasks, with a 95% interval over seeds and sentences."
    )
    if board.left_out:
        note += f" Left out, for want of a clear gap: {', '.join(board.left_out)}."
    groups = {name: list(rows(name)) for name in board.groups}
    return Table(title_of(board), ["method", *board.entries, "gap closed"], 1, groups, note)


def chances_tables(board: Leaderboard) -> Iterator[Table]:
    """For each group of several methods, the probability that each beats each other."""
    for group, rows in board.groups.items():
        cells = {}
        for pair in board.pairs(board.summary, group):
            chance, star = board.chance(board.summary, *pair.labels), "*" * pair.differs
            cells[pair.labels] = f"{chance:.2f}{star}"
            cells[pair.labels[::-1]] = f"{1 - chance:.2f}{star}"
        if labels := [label for label in rows if any(label == first for first, _ in cells)]:
            lines = [[one, *(cells.get((one, other), "") for other in labels)] for one in labels]
            note = (
                "The probability that a run of the row's method scores higher than a run of the "
                "column's, as a mean over the tasks. * marks pairs whose shares of the gap differ."
            )
            title = f"{title_of(board)}: who beats whom"
            yield Table(title, ["method", *labels], 1, {group: lines}, note)


def verdict(board: Leaderboard, label: str) -> str:
    """What the letters and the † say of one method. Empty if it was compared with none."""
    better, worse, alike = "better than", "worse than", "not clearly different from"
    others: dict[str, list[str]] = {better: [], worse: [], alike: []}
    for group in board.groups:
        for pair in board.pairs(board.summary, group):
            if label in pair.labels and pair.holm is not None:
                is_first = pair.first.label == label
                outcome = better if (pair.difference.mean > 0) == is_first else worse
                others[outcome if pair.differs else alike].append(pair.labels[is_first])
    found = [f"{outcome} {', '.join(labels)}" for outcome, labels in others.items() if labels]
    if not found:
        return ""
    if weak := [task for task, rows in board.entries.items() if not _beats_controls(rows[label])]:
        found.append(f"not clearly above its strongest control on {', '.join(weak)}")
    return f"{title_of(board)}, {board.summary}: {label} is {'; '.join(found)}."


def leaderboard_plot(board: Leaderboard) -> Figure:
    """The warm start and the skyline are the scale's ends, and get no line."""
    ends = {
        e.row.label
        for each in board.entries.values()
        for e in each.values()
        if e.row.role in ("start", "skyline")
    }
    groups = {name: [row for row in rows if row not in ends] for name, rows in board.groups.items()}
    order = sorted(filter(groups.get, groups), key=lambda name: name == CONTROLS)
    lines = [(name, row) for name in order for row in (None, *groups[name])]
    size = 2.6 + 2.3 * max(len(board.scopes), 2), 1.3 + 0.26 * len(lines)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(board.scopes), sharey=True, squeeze=False)[0]
    for axes, scope in zip(panels, board.scopes, strict=True):
        for line, (group, row) in enumerate(lines):
            if row and (share := board.share(scope, row)):
                colour = group_colour(group)
                axes.errorbar(share.mean, line, xerr=share.margin, fmt="o", ms=4, color=colour)
                end = share.mean + (share.margin or 0), line
                mark = board.letters(scope, group).get(row, "")
                axes.annotate(mark, end, (4, 0), textcoords="offset points", va="center", size=8)
        axes.margins(x=0.1)
        ruled(axes, len(lines), [line for line, (_, row) in enumerate(lines) if row is None])
        axes.set_title(as_label(scope), fontsize="medium")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    panels[0].set_yticks(range(len(lines)), [as_label(row or name) for name, row in lines])
    for tick, (_, row) in zip(panels[0].get_yticklabels(), lines, strict=True):
        tick.set(fontweight="normal" if row else "bold", fontsize="small")
    figure.suptitle(as_label(title_of(board)))
    figure.supxlabel(
        "Share of the gap from warm start to skyline, with its 95% interval.\n"
        "Methods that share no letter differ.",
        size=9,
    )
    return figure


def _bleu(board: Leaderboard, task: str, label: str, marks: dict[str, str]) -> str:
    if (entry := board.entries[task].get(label)) is None:
        return "–"
    mark = marks.get(label, "") + "†" * (entry.row.role == "method" and not _beats_controls(entry))
    return f"{entry.score('last', 'bleu').mean:.1f} {mark}".strip()


def _beats_controls(entry: Entry) -> bool:
    gain = entry.gain("last", "bleu")
    return gain is not None and gain.mean > 0 and entry.is_significant("last", "bleu")


def _percent(share: Estimate | None) -> str:
    if share is None:
        return "–"
    mean, margin = 100 * share.mean, 100 * (share.margin or 0)
    return f"{mean:z.1f}%" + f" [{mean - margin:z.1f}, {mean + margin:z.1f}]" * (margin > 0.005)
