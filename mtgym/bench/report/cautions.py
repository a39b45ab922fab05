"""What a reader must know before trusting the tables."""

from collections.abc import Iterator

from mtgym.bench.report.entries import in_words
from mtgym.bench.results import OWN_DECODING, Results, TaskResults, control_decoding

_UNDERSPENT, _OVERSPENT = 0.9, 1.1
_FEW_SEEDS = 3


def cautions(results: Results) -> Iterator[str]:
    if len(results.seeds) == 1:
        yield "One seed cannot show how much runs vary, so there are no intervals and no tests."
    elif len(results.seeds) < _FEW_SEEDS:
        yield "With two seeds, the intervals are too wide to show any but the largest gains."
    for label, message in results.failures.items():
        yield f"Failed: {label}: {message}"
    rows = [row for task in results.tasks for row in task.rows]
    known = sorted({name for row in rows for name in row.logged})
    for name in results.logged:
        if name not in known:
            yield f"No run logged {name!r}. They logged {', '.join(known)}."
    if results.curve and results.curve["label"] not in {row.family for row in rows}:
        yield f"No method is labelled {results.curve['label']!r}, so there is no curve."
    for task in results.tasks:
        yield from (f"{task.label}: {caution}" for caution in _of_task(task, results))


def _of_task(task: TaskResults, results: Results) -> Iterator[str]:
    missing = {row.label: len(results.missing_seeds(row)) for row in task.rows}
    if any(missing.values()):
        listed = ", ".join(f"{label} lacks {count}" for label, count in missing.items() if count)
        yield f"unfinished, so the figures are of fewer seeds. Of {len(results.seeds)}, {listed}."
    yield from task.leaks
    if len(task.budgets) > 1:
        yield "the budgets are unequal, so a method may lead because it was given more."
    if task.has_unequal_tuning:
        listed = ", ".join(f"{label} {count}" for label, count in task.tries.items())
        yield f"the tuning is unequal, which trials = N mends. Settings tried on dev: {listed}."
    if len(results.seeds) > 1 and any(t.seed is None for row in task.rows for t in row.trials[1:]):
        yield "all seeds share one choice of settings, so no interval covers the luck of tuning."
    controls = [row for row in task.rows if row.role == "control" and row.runs]
    has_both = {"mle", "self-training"} <= {row.method for row in controls}
    methods = {row.method for row in task.rows if row.role == "method"}
    has_shuffled = methods <= {row.method for row in controls if row.is_shuffled}
    if not (has_both or has_shuffled or task.env):  # those two cannot play another environment
        yield (
            "without both controls, more mle and self-training, a gain may come from further "
            "training alone."
        )
    tuned = {row.tuned_decoding for row in task.rows if row.role == "method" and row.runs}
    beams = sorted(filter(None, tuned))
    start = task.start
    for beam in beams:
        if start and all(control_decoding(beam) not in way for way in start.runs[0].test.values()):
            yield (
                f"the control of the methods tuned for {in_words(beam)} has no length penalty, so "
                "part of their gain may only mend the length. Run the benchmark again to add one."
            )
    for beam in beams if None in tuned else ():
        if not {beam, control_decoding(beam)} & {*results.decodings}:
            yield (
                f"only the methods tuned for {in_words(beam)} were decoded with it. To compare "
                f'the others with them, add "{beam}" to decode, or its width to beams, and run '
                "it again."
            )
    for row in task.rows:
        if row.own_decoding == OWN_DECODING and results.decodings != ("greedy",):
            yield f"{row.label} decodes by itself, so it has the same scores under every decoding."
    for row in task.rows:
        if row.budget is None:
            continue
        unit, amount = row.budget
        shares = [getattr(run, unit) / amount for run in row.runs if amount] or [1]
        if max(shares) > _OVERSPENT:
            yield (
                f"{row.label} used {max(shares) - 1:.0%} more than the budget in one of its "
                "runs, since an update that has begun is finished."
            )
        if 0 < min(shares) < _UNDERSPENT:  # a fixed policy uses none
            yield f"{row.label} used only {min(shares):.0%} of the budget in one of its runs."
        for run in row.runs:
            for warning in dict.fromkeys(run.warnings):
                yield f"{row.label}, seed {run.seed}: {warning}"
