"""What the report says, as plain text in tables. Each output format escapes it in its own way."""

import math
from collections.abc import Callable, Iterable, Iterator
from statistics import median_high

from mtgym.bench.report.analysis import Section
from mtgym.bench.report.entries import Entry, grouped
from mtgym.bench.results import CORE_METRICS, RETURN, Results, Row, Try, spelled
from mtgym.bench.results.significance import POWER, Estimate, over_seeds
from mtgym.metrics.base import FloatArray

WANTED_DIFFERENCE = 0.5
_MOST_PAIRS = 28  # those of 8 methods
LEGEND = (
    "Methods that see the same differ if they share no letter; a shared one means only that no "
    "difference was found. A gain's 95% interval is over seeds and sentences. Letters and * mean "
    "p < 0.05 after Holm's correction, which intervals lack. Dev curve is the mean dev score over "
    "the budget, a measure of sample efficiency."
)


Cells = dict[str, str]
"""A row of a table, by heading. A heading that a user named ends in a space, to keep it apart."""


class Table:
    """Rows in groups. A column or a group with nothing in it is left out."""

    def __init__(
        self, title: str, rows: Iterable[tuple[str, Cells]], last_text: str, note: str = ""
    ) -> None:
        """`rows` come with their group's heading. Columns after `last_text` hold figures."""
        self.title, self.note, rows = title, note.strip(), list(rows)
        names = list(dict.fromkeys(name for _, cells in rows for name in cells))
        kept = [name for name in names if any(cells.get(name) for _, cells in rows)]
        texts = names[: names.index(last_text) + 1] if last_text in names else names
        self.headings = [name.strip() for name in kept]
        self.text_columns = sum(name in texts for name in kept)
        self.groups: dict[str, list[list[str]]] = {}
        for group, cells in rows:
            self.groups.setdefault(group, []).append([cells.get(name, "") for name in kept])


def ranking_table(section: Section, wanted: float = WANTED_DIFFERENCE) -> Table:
    """Each row's answer to its task's question, best first."""
    task, metric = section.task, section.task.ranked_by

    def cells(entry: Entry) -> Cells:
        return {
            section.unit: _mean(entry.answer.scores, metric),
            "letters": entry.letters,
            "gain": _difference(entry.gain(), metric),
            "dev curve": _mean(entry.curve_means, RETURN if metric == RETURN else "bleu"),
        }

    note = (
        f"{task.question} Test {section.unit} of the last checkpoints: the mean over seeds ± its "
        f"95% interval. {LEGEND} {sensitivity(section, wanted)}"
    )
    return Table(f"{section.title}: ranking", _rows(section, cells), "method", note)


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
        f"{section.unit} over the control would be found {POWER:.0%} of the time."
    ) + f" One of {wanted:g} needs {needs}." * (metric in CORE_METRICS)


def scores_table(section: Section) -> Table:
    task, test, ranked_by = section.task, section.task.tests[section.test], section.task.ranked_by

    def cells(entry: Entry) -> Cells:
        worst = task.sign * min(task.sign * entry.answer.scores)
        return {
            "sees": entry.sees,
            "budget": spelled_budget(entry.row.budget) * (len(task.budgets) > 1),
            **{name: _mean(entry.on_test[key], key) for key, name in section.metrics.items()},
            f"{section.unit} best": _mean(entry.scored["best", ranked_by].scores, ranked_by),
            "worst seed": f"{worst:.{digits(ranked_by)}f}",
            "p of gain": _p(entry.gain()),
        } | {f"{name} ": _mean(values, name) for name, values in entry.statistics.items()}

    signed = ((name, test.metrics[key].signature) for key, name in section.metrics.items())
    note = (
        f"Means over seeds ± their 95% interval, on {test.sentences:,} test sentences. best is the "
        "best checkpoint on dev, the start included; all else is of the last. The worst seed is in "
        f"{section.unit}. {'; '.join(f'{name}: {text}' for name, text in signed if text)}"
    )
    return Table(f"{section.title}: scores", _rows(section, cells), "budget", note)


def costs_table(section: Section, logged: tuple[str, ...]) -> Table:
    def cells(entry: Entry) -> Cells:
        entropy, means = entry.entropy("last"), entry.row.logged
        units = {"episodes": "episodes", "reward calls": "reward_calls", "CPU s": "seconds"}
        return {
            "settings": spelled(entry.row.settings),
            "length ratio": f"{entry.length_ratio['last']:.3f}",
            "entropy": "" if entropy is None else f"{entropy:.2f}",
            **{heading: f"{entry.spent(unit):,.0f}" for heading, unit in units.items()},
        } | {f"{name} ": f"{means[name]:.3g}" for name in logged if name in means}

    note = (
        "Means for one run and its last checkpoint. Entropy is in nats a token, along the greedy "
        "output on dev. CPU time is that of training, without evaluation and the choice of "
        "settings." + " Logged values are means over the updates." * bool(logged)
    )
    return Table(f"{section.title}: behaviour and cost", _rows(section, cells), "settings", note)


def pairs_table(section: Section) -> Table:
    """List each method against the baseline, or all pairs, or of many those of the first method."""
    pairs = [pair for pair in section.pairs if section.shows(pair.first.row, pair.second.row)]
    if any(pair.second.row.label == section.baseline for pair in pairs):
        pairs = [pair for pair in pairs if pair.second.row.label == section.baseline]
    elif len(pairs) > _MOST_PAIRS:
        pairs = [pair for pair in pairs if pair.first is pairs[0].first]
    rows = []
    for first, second, found in pairs:
        sees = " against ".join(dict.fromkeys([first.given, second.given]))
        cells = {"difference": _difference(found, section.task.ranked_by), "p": _p(found)}
        rows.append((f"Sees {sees}", {"method": first.label, "against": second.label} | cells))
    note = (
        f"In the last checkpoints' test {section.unit}, with a 95% interval over seeds and "
        "sentences. p is Holm-corrected across all pairs that see the same, which pairs.csv lists. "
        "Where two methods see different things, the difference is not that of the methods alone."
    )
    return Table(f"{section.title}: method against method", rows, "against", note)


def choices_table(section: Section, select_by: str) -> Table:
    def cells(tried: Try) -> Cells:
        seed = "all" if tried.seed is None else str(tried.seed)
        return {"seed": seed, "settings": spelled(tried.settings), "dev": f"{tried.dev_score:.4g}"}

    rows = ((row.label, cells(each)) for row in section.rows for each in row.trials if each.chosen)
    note = f"By the last checkpoints' {select_by}. Only these met test. tries.csv has all tries."
    return Table(f"{section.task.label}: chosen on dev", rows, "settings", note)


def gold_table(section: Section, gold: str) -> Table:
    def cells(row: Row) -> Cells:
        return {"method": row.label} | {
            f"{when} {heading}": _mean(row.curve(f"dev_{name}")[:, place], name)
            for when, place in (("peak", section.peak(row, gold)), ("final", -1))
            for heading, name in (("KL", "kl"), ("proxy", "reward"), ("gold", gold))
        }

    rows = ((name, cells(row)) for name, each in grouped(section.trained).items() for row in each)
    note = (
        f"On dev, as means over seeds ± their 95% interval. The gold is {gold}, and a row's proxy "
        "is its own reward. The peak is where the mean gold is best: it is found in hindsight, so "
        "no run could have stopped there. KL is to the warm start, in nats a sentence."
    )
    return Table(f"{section.task.label}: proxy against gold", rows, "method", note)


def sentences_table(section: Section) -> Table:
    rows = ((row.label, vars(example)) for row in section.rows for example in row.examples)
    note = (
        "From the warm start to the first seed's last checkpoint, spread evenly over the test "
        "sentences that rose and those that fell in sentence BLEU."
    )
    return Table(f"{section.task.label}: changed sentences", rows, "reference", note)


def departures_table(sections: Iterable[Section]) -> Table:
    found = {(r.label, r.departure): 0 for each in sections for r in each.rows if r.departure}
    rows = (("", {"method": label, "departure": text}) for label, text in found)
    return Table("† Where a method departs from its published algorithm", rows, "departure")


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


def _rows(section: Section, cells: Callable[[Entry], Cells]) -> Iterator[tuple[str, Cells]]:
    for group, entries in section.rankings.items():
        yield from ((group, {"method": e.name} | (cells(e) if e.scored else {})) for e in entries)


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
