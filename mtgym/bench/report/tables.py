"""What the report says, as plain text in tables. Each output format escapes it in its own way."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median_high

from mtgym.bench.report.analysis import Section
from mtgym.bench.report.entries import Entry, grouped
from mtgym.bench.results import CORE_METRICS, RETURN, Results, Row, spelled
from mtgym.bench.results.significance import POWER, Estimate, over_seeds
from mtgym.metrics.base import FloatArray

WANTED_DIFFERENCE = 0.5
_MOST_PAIRS = 28  # those of 8 methods


@dataclass
class Table:
    title: str
    headings: list[str]
    text_columns: int
    """How many columns come before those that hold figures."""
    groups: dict[str, list[list[str]]]
    """Rows under their headings. Empty groups are dropped."""
    note: str = ""

    def __post_init__(self) -> None:
        self.groups = {name: rows for name, rows in self.groups.items() if rows}


def ranking_table(section: Section, wanted: float = WANTED_DIFFERENCE) -> Table:
    """Each row's answer to its task's question, best first."""
    task, metric = section.task, section.task.ranked_by

    def cells(entry: Entry) -> dict[str, str]:
        return {
            section.unit: _mean(entry.answer.scores, metric),
            "letters": entry.letters,
            "gain": _difference(entry.gain(), metric),
            "dev curve": _mean(entry.curve_means, RETURN if metric == RETURN else "bleu"),
        }

    note = (
        f"{task.question} Test {section.unit} of the last checkpoints: the mean over seeds ± its "
        "95% interval. Methods that see the same differ if they share no letter: p < 0.05, "
        "Holm-corrected across their pairs. A shared letter means only that no difference was "
        "found. The gain's interval is over seeds and sentences. It is not corrected, so go by "
        "*: p < 0.05, Holm-corrected within the group. Dev curve is the mean dev score over the "
        f"budget, a measure of sample efficiency. {sensitivity(section, wanted)}"
    ).strip()
    return _of_entries(f"{section.title}: ranking", section.rankings, lambda _: {}, cells, note)


def sensitivity(section: Section, wanted: float) -> str:
    """The smallest gain that the median method could have shown, and the seeds for a wanted one."""
    gains = (entry.gain() for entry in section.entries if entry.row.role == "method")
    spreads = {gain.margin: gain.spread for gain in gains if gain and gain.margin and gain.spread}
    if not spreads:
        return ""
    spread, metric = spreads[median_high(spreads)], section.task.ranked_by
    seeds = spread.seeds_for(wanted)
    needs = f"about {seeds} seeds" if seeds else "more test sentences, whatever the seeds"
    return (
        f"Before Holm's correction, a true gain of {spread.detectable():.{digits(metric) + 1}f} "
        f"{section.unit} would be found {POWER:.0%} of the time."
    ) + f" One of {wanted:g} needs {needs}." * (metric in CORE_METRICS)


def scores_table(section: Section) -> Table:
    test, ranked_by = section.task.tests[section.test], section.task.ranked_by

    def texts(entry: Entry) -> dict[str, str]:
        budget = {"budget": spelled_budget(entry.row.budget)}
        return {"sees": entry.sees} | (budget if len(section.task.budgets) > 1 else {})

    def cells(entry: Entry) -> dict[str, str]:
        scores = entry.answer.scores
        worst = scores.min() if section.task.sign > 0 else scores.max()
        return {
            "p of gain": _p(entry.gain()),
            f"{section.unit} best": _mean(entry.scored["best", ranked_by].scores, ranked_by),
            "worst seed": f"{worst:.{digits(ranked_by)}f}",
            **{name: _mean(entry.on_test[key], key) for key, name in section.metrics.items()},
        } | {f"{name} ": _mean(values, name) for name, values in entry.statistics.items()}

    signed = ((name, test.metrics[key].signature) for key, name in section.metrics.items())
    note = (
        f"Means over seeds ± their 95% interval, on {test.sentences:,} test sentences. best is the "
        "best checkpoint on dev, the start included; all else is of the last. The worst seed is in "
        f"{section.unit}. {'; '.join(f'{name}: {text}' for name, text in signed if text)}"
    )
    return _of_entries(f"{section.title}: scores", section.groups, texts, cells, note)


def costs_table(section: Section, logged: tuple[str, ...]) -> Table:
    def cells(entry: Entry) -> dict[str, str]:
        entropy, means = entry.entropy("last"), entry.row.logged
        units = {"episodes": "episodes", "reward calls": "reward_calls", "CPU s": "seconds"}
        return {
            "length ratio": f"{entry.length_ratio['last']:.3f}",
            "entropy": "" if entropy is None else f"{entropy:.2f}",
            **{heading: f"{entry.spent(unit):,.0f}" for heading, unit in units.items()},
        } | {f"{name} ": f"{means[name]:.3g}" for name in logged if name in means}

    note = (
        "Means for one run and its last checkpoint. Entropy is in nats a token, along the greedy "
        "output on dev. CPU time is that of training, without evaluation and the choice of "
        "settings." + " Logged values are means over the updates." * bool(logged)
    )
    title = f"{section.title}: behaviour and cost"
    return _of_entries(
        title, section.groups, lambda e: {"settings": spelled(e.row.settings)}, cells, note
    )


def pairs_table(section: Section) -> Table:
    """List each method against the baseline, or all pairs, or of many those of the first method."""
    pairs = [pair for pair in section.pairs if section.shows(pair.first.row, pair.second.row)]
    if any(pair.second.row.label == section.baseline for pair in pairs):
        pairs = [pair for pair in pairs if pair.second.row.label == section.baseline]
    elif len(pairs) > _MOST_PAIRS:
        pairs = [pair for pair in pairs if pair.first is pairs[0].first]
    alike, unlike = "Methods that see the same", "Methods that see different things"
    groups: dict[str, list[list[str]]] = {alike: [], unlike: []}
    for first, second, difference in pairs:
        sees = dict.fromkeys([first.given, second.given])
        figures = _difference(difference, section.task.ranked_by), _p(difference)
        row = [first.label, second.label, " against ".join(sees), *figures]
        groups[alike if len(sees) == 1 else unlike].append(row)
    note = (
        f"In the last checkpoints' test {section.unit}, with a 95% interval over seeds and "
        "sentences. p is Holm-corrected across all pairs that see the same, which pairs.csv lists. "
        "Where two methods see different things, the difference is not that of the methods alone."
    )
    headings = ["method", "against", "sees", "difference", "p"]
    return Table(f"{section.title}: method against method", headings, 3, groups, note)


def choices_table(section: Section, select_by: str) -> Table:
    rows = [
        [
            row.label,
            str("all" if t.seed is None else t.seed),
            spelled(t.settings),
            f"{t.dev_score:.4g}",
        ]
        for row in section.rows
        for t in row.trials
        if t.chosen
    ]
    headings = ["method", "seed", "settings", f"dev {section.metrics.get(select_by, select_by)}"]
    note = "By the last checkpoints. Only these settings were scored on test. tries.csv has all."
    return Table(f"{section.task.label}: chosen on dev", headings, 3, {"": rows}, note)


def gold_table(section: Section, gold: str) -> Table:
    def cells(row: Row) -> Iterator[str]:
        for place in (section.peak(row, gold), -1):
            yield from (_mean(row.curve(f"dev_{n}")[:, place], n) for n in ("kl", "reward", gold))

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
    return Table(f"{section.task.label}: changed sentences", headings, 5, groups, note)


def departures_table(sections: Iterable[Section]) -> Table:
    rows = {(r.label, r.departure): None for each in sections for r in each.rows if r.departure}
    title = "† Where a method departs from its published algorithm"
    return Table(title, ["method", "departure"], 2, {"": list(map(list, rows))})


def summary(results: Results) -> str:
    first, *others = {budget for task in results.tasks for budget in task.budgets} or [None]
    budget = f"Each run had {spelled_budget(first)}. " if first and not others else ""
    versions = ", ".join(f"{name} {number}" for name, number in results.versions.items())
    suite = f"The suite {results.suite}. " * bool(results.suite)
    return f"{suite}{budget}Seeds: {', '.join(map(str, results.seeds))}. Made with {versions}."


def spelled_budget(budget: tuple[str, float] | None) -> str:
    if budget is None:
        return ""
    unit, amount = budget
    return f"{amount:,.10g} {'CPU seconds' if unit == 'seconds' else unit}"


def digits(metric: str) -> int:
    """Return the decimals to show. A further metric's scale is unknown, and often ends at 1."""
    return 1 if metric in CORE_METRICS else 3


def _of_entries(
    title: str,
    groups: dict[str, list[Entry]],
    texts: Callable[[Entry], dict[str, str]],
    figures: Callable[[Entry], dict[str, str]],
    note: str,
) -> Table:
    """Make a table with a row for each entry, from its cells by heading, without empty columns.

    A heading that a user named ends in a space, so that it cannot replace one of ours.
    """
    entries = [entry for each in groups.values() for entry in each]
    described = {entry: {"method": entry.name} | texts(entry) for entry in entries}
    measured = {entry: figures(entry) for entry in entries if entry.scored}
    names = dict.fromkeys(name for each in measured.values() for name in each)
    kept = [name for name in names if any(each.get(name) for each in measured.values())] or [""]

    def row(entry: Entry) -> list[str]:
        cells = measured.get(entry, {kept[0]: entry.absence})
        return [*described[entry].values(), *(cells.get(name, "") for name in kept)]

    first = next(iter(described.values()), {})
    rows = {name: list(map(row, each)) for name, each in groups.items()}
    return Table(title, [*first, *map(str.strip, kept)], len(first), rows, note)


def _mean(values: FloatArray | None, metric: str) -> str:
    if values is None or math.isnan((found := over_seeds(values)).mean):
        return ""
    form = f"z.{digits(metric)}f"
    return f"{found.mean:{form}}" + ("" if found.margin is None else f" ± {found.margin:{form}}")


def _difference(found: Estimate | None, metric: str) -> str:
    if found is None:
        return ""
    mean, margin, form = found.mean, found.margin, f"+z.{digits(metric)}f"
    interval = "" if margin is None else f" [{mean - margin:{form}}, {mean + margin:{form}}]"
    return f"{mean:{form}}{interval}" + "*" * found.is_clear


def _p(found: Estimate | None) -> str:
    if found is None or found.holm is None:
        return ""
    return "<0.001" if found.holm < 0.001 else f"{found.holm:.3f}"
