"""What the report says, as plain text in tables. Each output format escapes it in its own way."""

from collections.abc import Callable
from dataclasses import dataclass

from mtgym.bench.report.analysis import METRICS, Entry, Section
from mtgym.bench.report.pairs import MOST_METHODS, pairs_of
from mtgym.bench.results import CHECKPOINTS, Results, spelled
from mtgym.bench.significance import ALPHA, Estimate


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    text_columns: int
    """How many columns come before those that hold figures."""
    groups: dict[str, list[list[str]]]
    """Rows under their headings."""
    note: str = ""


def scores_table(section: Section) -> Table:
    def cells(entry: Entry) -> list[str]:
        return [
            *(_with_margin(entry.score(checkpoint, "bleu")) for checkpoint in CHECKPOINTS),
            _gain(entry.gain("last", "bleu")),
            _p(entry.holm.get(("last", "bleu"))),
            *(_with_margin(entry.score("last", metric)) for metric in ("chrf", "ter")),
        ]

    def texts(entry: Entry) -> list[str]:
        return [entry.sees, *[spelled_budget(entry.row.budget)] * section.has_unequal_budgets]

    described = ["method", "sees", *["budget"] * section.has_unequal_budgets]
    headings = [*described, "BLEU last", "BLEU best", "gain", "p", "chrF", "TER"]
    groups = {
        judged(name, entries): [_row(e, texts(e), cells, len(headings)) for e in entries]
        for name, entries in section.groups.items()
    }
    signatures = (f"{METRICS[name]}: {text}" for name, text in section.task.signatures.items())
    note = (
        f"{len(section.task.variants):,} test sentences. Scores are means over seeds, ± their 95% "
        "interval. best is the best checkpoint on dev, the start included; all else is of the "
        "last. The gain is in BLEU, with a 95% interval over seeds and sentences. p is "
        "Holm-corrected across the methods and the interval is not, so go by *, which marks "
        f"p < 0.05. {'; '.join(signatures)}"
    )
    return Table(f"{section.title}: scores", headings, len(described), groups, note)


def pairs_table(section: Section) -> Table:
    alike, unlike = "Methods that see the same", "Methods that see different things"
    groups: dict[str, list[list[str]]] = {alike: [], unlike: []}
    for pair in pairs_of(section):
        first, second = pair.first, pair.second
        sees = dict.fromkeys(map(_given_to, (first, second)))
        groups[alike if len(sees) == 1 else unlike].append(
            [
                first.label,
                second.label,
                " against ".join(sees),
                _gain(pair.difference),
                _p(pair.holm),
            ]
        )
    headings = ["method", "against", "sees", "difference", "p"]
    note = (
        "In the last checkpoints' test BLEU, with a 95% interval over seeds and sentences. p is "
        "Holm-corrected across this table. Where two methods see different things, the "
        f"difference is not that of the methods alone. Of more than {MOST_METHODS}, only the "
        "first is compared with the others."
    )
    return Table(f"{section.title}: method against method", headings, 3, _filled(groups), note)


def costs_table(section: Section, logged: tuple[str, ...]) -> Table:
    def cells(entry: Entry) -> list[str]:
        return [
            f"{entry.length_ratio['last']:.3f}",
            f"{entry.entropy('last'):.2f}",
            *(f"{entry.spent(unit):,.0f}" for unit in ("episodes", "reward_calls", "seconds")),
            *("" if mean is None else f"{mean:.3g}" for mean in map(entry.logged, logged)),
        ]

    headings = [
        "method",
        "settings",
        "length ratio",
        "entropy",
        "episodes",
        "reward calls",
        "CPU s",
        *logged,
    ]
    groups = {
        name: [_row(e, [spelled(e.row.settings)], cells, len(headings)) for e in entries]
        for name, entries in section.groups.items()
    }
    note = (
        "Means for one run and its last checkpoint. Entropy is in nats a token, along the greedy "
        "output on dev. CPU time is that of training, without evaluation and the choice of "
        "settings." + " Logged values are means over the updates." * bool(logged)
    )
    return Table(f"{section.title}: behaviour and cost", headings, 2, groups, note)


def gains_table(section: Section) -> Table:
    figures = [("last", "bleu"), ("best", "bleu"), ("last", "chrf"), ("last", "ter")]
    groups = {
        name: [
            [entry.label, control, *(_gain(gains[figure]) for figure in figures)]
            for entry in entries
            if entry.row.role == "method"
            for control, gains in entry.gains.items()
        ]
        for name, entries in section.groups.items()
    }
    headings = ["method", "over", "BLEU last", "BLEU best", "chrF", "TER"]
    note = "95% intervals over seeds and sentences, each on its own. In TER, lower is better."
    return Table(f"{section.title}: gains over each control", headings, 2, _filled(groups), note)


def choices_table(section: Section) -> Table:
    rows = [
        [
            row.label,
            spelled(trial.settings),
            "chosen" * (trial.dev_bleu is not None and _holds(row.settings, trial.settings)),
            "failed" if trial.dev_bleu is None else f"{trial.dev_bleu:.2f}",
        ]
        for row in section.task.rows
        for trial in row.trials
    ]
    headings = ["method", "settings", "", "dev BLEU"]
    note = "The mean of the last checkpoints. Only the chosen settings were decoded on test."
    return Table(f"{section.task.label}: chosen on dev", headings, 3, _filled({"": rows}), note)


def sentences_table(section: Section) -> Table:
    groups = {
        row.label: [[e.change, e.source, e.before, e.after, e.reference] for e in row.examples]
        for row in section.task.rows
    }
    headings = ["change", "source", "before", "after", "reference"]
    note = (
        "From the warm start to the first seed's last checkpoint, spread evenly over the test "
        "sentences that rose and those that fell in sentence BLEU."
    )
    return Table(f"{section.task.label}: changed sentences", headings, 5, _filled(groups), note)


def judged(group: str, entries: list[Entry]) -> str:
    """A group's heading, with what its gains are over."""
    control = next((entry.against["last"] for entry in entries if entry.against), None)
    return f"{group} (gain over {control})" if control else group


def summary(results: Results) -> str:
    first, *others = {budget for task in results.tasks for budget in task.budgets} or [None]
    budget = f"Each run had {spelled_budget(first)}. " if first and not others else ""
    versions = ", ".join(f"{name} {number}" for name, number in results.versions.items())
    return f"{budget}Seeds: {', '.join(map(str, results.seeds))}. Made with {versions}."


def spelled_budget(budget: tuple[str, float] | None) -> str:
    if budget is None:
        return ""
    unit, amount = budget
    return f"{amount:,.10g} {'CPU seconds' if unit == 'seconds' else unit}"


def _row(
    entry: Entry, texts: list[str], figures: Callable[[Entry], list[str]], width: int
) -> list[str]:
    cells = [entry.label, *texts, *(figures(entry) if entry.scored else ["failed"])]
    return cells + [""] * (width - len(cells))


def _given_to(entry: Entry) -> str:
    """What it sees, with any change to its sources or its start."""
    settings = entry.row.settings
    on_warmup = settings.get("split") == "warmup" and not entry.row.reads_references
    from_nothing = settings.get("init") == "none"
    return entry.sees + " on warmup" * on_warmup + ", no warm start" * from_nothing


def _filled(groups: dict[str, list[list[str]]]) -> dict[str, list[list[str]]]:
    return {name: rows for name, rows in groups.items() if rows}


def _holds(settings: dict[str, object], part: dict[str, object]) -> bool:
    return all(settings[name] == value for name, value in part.items())


def _with_margin(estimate: Estimate) -> str:
    margin = "" if estimate.margin is None else f" ± {estimate.margin:.1f}"
    return f"{estimate.mean:.1f}{margin}"


def _gain(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    mean, margin = estimate.mean, estimate.margin
    interval = "" if margin is None else f" [{mean - margin:+z.1f}, {mean + margin:+z.1f}]"
    return f"{mean:+z.1f}{interval}"


def _p(p: float | None) -> str:
    if p is None:
        return ""
    return ("<0.001" if p < 0.001 else f"{p:.3f}") + "*" * (p < ALPHA)
