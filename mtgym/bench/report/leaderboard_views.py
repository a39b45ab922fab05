"""A leaderboard as tables and in words."""

from collections.abc import Iterator

from mtgym.bench.report.analysis import Entry
from mtgym.bench.report.leaderboard import Leaderboard
from mtgym.bench.report.tables import Table
from mtgym.bench.results.significance import Estimate


def ranking_table(board: Leaderboard) -> Table:
    def rows(group: str) -> Iterator[list[str]]:
        marks = {scope: board.letters[scope, group] for scope in board.scopes}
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
    return Table(board.title, ["method", *board.entries, "gap closed"], 1, groups, note)


def chances_tables(board: Leaderboard) -> Iterator[Table]:
    """For each group of several methods, the probability that each beats each other."""
    for group, rows in board.groups.items():
        cells = {}
        for pair in board.pairs[board.summary, group]:
            chance, star = board.chance(board.summary, *pair.labels), "*" * pair.differs
            cells[pair.labels] = f"{chance:.2f}{star}"
            cells[pair.labels[::-1]] = f"{1 - chance:.2f}{star}"
        if labels := [label for label in rows if any(label == first for first, _ in cells)]:
            lines = [[one, *(cells.get((one, other), "") for other in labels)] for one in labels]
            note = (
                "The probability that a run of the row's method scores higher than a run of the "
                "column's, as a mean over the tasks. * marks pairs whose shares of the gap differ."
            )
            title = f"{board.title}: who beats whom"
            yield Table(title, ["method", *labels], 1, {group: lines}, note)


def verdict(board: Leaderboard, label: str) -> str:
    """What the letters and the † say of one method. Empty if it was compared with none."""
    better, worse, alike = "better than", "worse than", "not clearly different from"
    others: dict[str, list[str]] = {better: [], worse: [], alike: []}
    for group in board.groups:
        for pair in board.pairs[board.summary, group]:
            if label in pair.labels and pair.holm is not None:
                is_first = pair.first.label == label
                outcome = better if (pair.difference.mean > 0) == is_first else worse
                others[outcome if pair.differs else alike].append(pair.labels[is_first])
    found = [f"{outcome} {', '.join(labels)}" for outcome, labels in others.items() if labels]
    if not found:
        return ""
    if weak := [task for task, rows in board.entries.items() if not _beats_controls(rows[label])]:
        found.append(f"not clearly above its strongest control on {', '.join(weak)}")
    return f"{board.title}, {board.summary}: {label} is {'; '.join(found)}."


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
