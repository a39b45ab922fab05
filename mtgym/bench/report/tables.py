"""What the report says, as plain text in tables. Each output format escapes it in its own way."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mtgym.bench.report.analysis import Entry, Section, grouped
from mtgym.bench.report.pairs import MOST_METHODS, pairs_of
from mtgym.bench.results import CHECKPOINTS, CORE_METRICS, Results, Row, spelled
from mtgym.bench.results.significance import ALPHA, POWER, Estimate, over_seeds

WANTED_DIFFERENCE = 0.5


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    text_columns: int
    """How many columns come before those that hold figures."""
    groups: dict[str, list[list[str]]]
    """Rows under their headings."""
    note: str = ""


def scores_table(section: Section, wanted: float = WANTED_DIFFERENCE) -> Table:
    test, others = section.task.tests[section.test], _beside_bleu(section)
    statistics, has_budgets = section.statistics, len(section.task.budgets) > 1

    def cells(entry: Entry) -> list[str]:
        return [
            *(_with_margin(entry.score(checkpoint, "bleu")) for checkpoint in CHECKPOINTS),
            _gain(entry.gain("last", "bleu")),
            _p(entry.holm.get(("last", "bleu"))),
            *(_with_margin(entry.score("last", metric), _digits(metric)) for metric in others),
            *(_statistic(entry, name) for name in statistics),
        ]

    def texts(entry: Entry) -> list[str]:
        return [entry.sees, *[spelled_budget(entry.row.budget)] * has_budgets]

    described = ["method", "sees", *["budget"] * has_budgets]
    headings = [*described, "BLEU last", "BLEU best", "gain", "p", *others.values(), *statistics]
    groups = {
        judged(name, entries): [_row(e, texts(e), cells, len(headings)) for e in entries]
        for name, entries in section.groups.items()
    }
    signatures = (
        f"{heading}: {test.metrics[name].signature}"
        for name, heading in section.metrics.items()
        if test.metrics[name].signature
    )
    note = (
        f"{test.sentences:,} test sentences. Scores are means over seeds, ± their 95% "
        "interval. best is the best checkpoint on dev, the start included; all else is of the "
        "last. The gain is in BLEU, with a 95% interval over seeds and sentences. p is "
        "Holm-corrected within each group and the interval is not, so go by *, which marks "
        f"p < 0.05. {sensitivity(section, wanted)} {'; '.join(signatures)}"
    )
    if statistics:
        note += (
            f". Further figures, as means over each run's test episodes: {', '.join(statistics)}."
        )
    return Table(f"{section.title}: scores", headings, len(described), groups, note)


def sensitivity(section: Section, wanted: float) -> str:
    """The smallest gain that could have been found, and the seeds that a wanted one needs."""
    if (spread := section.typical_spread) is None:
        return ""
    seeds = spread.seeds_for(wanted)
    needs = f"about {seeds} seeds" if seeds else "more test sentences, whatever the seeds"
    return (
        f"Before Holm's correction, a true gain of {spread.detectable():.2f} BLEU would be found "
        f"{POWER:.0%} of the time. One of {wanted:g} needs {needs}."
    )


def pairs_table(section: Section) -> Table:
    alike, unlike = "Methods that see the same", "Methods that see different things"
    groups: dict[str, list[list[str]]] = {alike: [], unlike: []}
    for pair in pairs_of(section):
        first, second = pair.first, pair.second
        sees = dict.fromkeys([first.given, second.given])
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
        "Holm-corrected across the pairs that see the same. Where two methods see different "
        "things, the difference is not that of the methods alone."
        + f" Of more than {MOST_METHODS}, only the first is compared with the others."
        * (section.baseline is None)
    )
    return Table(f"{section.title}: method against method", headings, 3, _filled(groups), note)


def costs_table(section: Section, logged: tuple[str, ...]) -> Table:
    def cells(entry: Entry) -> list[str]:
        return [
            f"{entry.length_ratio['last']:.3f}",
            "" if (entropy := entry.entropy("last")) is None else f"{entropy:.2f}",
            *(f"{entry.spent(unit):,.0f}" for unit in ("episodes", "reward_calls", "seconds")),
            *("" if mean is None else f"{mean:.3g}" for mean in map(entry.row.logged.get, logged)),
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
    others = _beside_bleu(section)
    figures = [("last", "bleu"), ("best", "bleu"), *(("last", name) for name in others)]
    groups = {
        name: [
            [
                entry.label,
                control,
                *(_gain(gains[figure], _digits(figure[1])) for figure in figures),
            ]
            for entry in entries
            if entry.row.role == "method"
            for control, gains in entry.gains.items()
        ]
        for name, entries in section.groups.items()
    }
    headings = ["method", "over", "BLEU last", "BLEU best", *others.values()]
    note = "95% intervals over seeds and sentences, each on its own. In TER, lower is better."
    return Table(f"{section.title}: gains over each control", headings, 2, _filled(groups), note)


def choices_table(section: Section, select_by: str) -> Table:
    rows = [
        [
            row.label,
            spelled(trial.settings),
            "chosen" * (trial.dev_score is not None and _holds(row.settings, trial.settings)),
            "failed"
            if trial.dev_score is None
            else f"{trial.dev_score:.{_digits(select_by) + 1}f}",
        ]
        for row in section.rows
        for trial in row.trials
    ]
    headings = ["method", "settings", "", f"dev {section.metrics.get(select_by, select_by)}"]
    note = "The mean of the last checkpoints. Only the chosen settings were scored on test."
    return Table(f"{section.task.label}: chosen on dev", headings, 3, _filled({"": rows}), note)


def gold_table(section: Section, gold: str) -> Table:
    def cells(row: Row) -> Iterator[str]:
        for place in (section.peak(row, gold), -1):
            for name, digits in (("kl", 2), ("reward", 3), (gold, _digits(gold))):
                found = over_seeds(row.curve(f"dev_{name}")[:, place])
                yield "" if math.isnan(found.mean) else _with_margin(found, digits)

    groups = {
        name: [[row.label, *cells(row)] for row in rows]
        for name, rows in grouped(section.trained).items()
    }
    figures = (f"{when} {name}" for when in ("peak", "final") for name in ("KL", "proxy", "gold"))
    note = (
        f"On dev, as means over seeds ± their 95% interval. The gold is {gold}, and a row's proxy "
        "is its own reward. The peak is where the mean gold is best: it is found in hindsight, so "
        "no run could have stopped there. KL is to the warm start, in nats a sentence."
    )
    return Table(f"{section.task.label}: proxy against gold", ["method", *figures], 1, groups, note)


def sentences_table(section: Section) -> Table:
    groups = {
        row.label: [[e.change, e.source, e.before, e.after, e.reference] for e in row.examples]
        for row in section.rows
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
    cells = [entry.label, *texts, *(figures(entry) if entry.scored else [entry.absence])]
    return cells + [""] * (width - len(cells))


def _beside_bleu(section: Section) -> dict[str, str]:
    return {name: heading for name, heading in section.metrics.items() if name != "bleu"}


def _digits(metric: str) -> int:
    """A further metric's scale is unknown, and often ends at 1."""
    return 1 if metric in CORE_METRICS else 3


def _filled(groups: dict[str, list[list[str]]]) -> dict[str, list[list[str]]]:
    return {name: rows for name, rows in groups.items() if rows}


def _holds(settings: dict[str, object], part: dict[str, object]) -> bool:
    return all(settings[name] == value for name, value in part.items())


def _with_margin(estimate: Estimate, digits: int = 1) -> str:
    margin = "" if estimate.margin is None else f" ± {estimate.margin:.{digits}f}"
    return f"{estimate.mean:.{digits}f}{margin}"


def _statistic(entry: Entry, name: str) -> str:
    return _with_margin(over_seeds(entry.statistics[name]), 3) if name in entry.statistics else ""


def _gain(estimate: Estimate | None, digits: int = 1) -> str:
    if estimate is None:
        return ""
    mean, margin, form = estimate.mean, estimate.margin, f"+z.{digits}f"
    interval = "" if margin is None else f" [{mean - margin:{form}}, {mean + margin:{form}}]"
    return f"{mean:{form}}{interval}"


def _p(p: float | None) -> str:
    if p is None:
        return ""
    return ("<0.001" if p < 0.001 else f"{p:.3f}") + "*" * (p < ALPHA)
