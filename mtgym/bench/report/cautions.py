"""What a reader must know before trusting the tables."""

from collections.abc import Iterator

from mtgym.bench.results import Results, TaskResults

_OVERSPENT = 1.1
_FEW_SEEDS = 3


def cautions(results: Results) -> Iterator[str]:
    if len(results.seeds) == 1:
        yield "One seed cannot show how much runs vary, so there are no intervals and no tests."
    elif len(results.seeds) < _FEW_SEEDS:
        yield "With two seeds, the intervals are too wide to show any but the largest gains."
    for label, message in results.failures.items():
        yield f"Failed: {label}: {message}"
    runs = [run for task in results.tasks for row in task.rows for run in row.runs]
    known = sorted({name for run in runs for name in run.logged})
    for name in results.logged:
        if name not in known:
            yield f"No run logged {name!r}. They logged {', '.join(known)}."
    for task in results.tasks:
        yield from (f"{task.label}: {caution}" for caution in _of_task(task, results.beams))


def _of_task(task: TaskResults, beams: tuple[int, ...]) -> Iterator[str]:
    yield from task.leaks
    if len(task.budgets) > 1:
        yield "the budgets are unequal, so a method may lead because it was given more."
    controls = [row for row in task.rows if row.role == "control" and row.runs]
    if not {"mle", "self-training"} <= {row.method for row in controls}:
        yield (
            "without both controls, more mle and self-training, a gain may come from further "
            "training alone."
        )
    tuned = {row.runs[0].tuned_beam for row in task.rows if row.role == "method" and row.runs}
    if None in tuned:
        for beam in sorted(filter(None, tuned - {*beams})):
            yield (
                f"only the methods tuned for beam {beam} were decoded with it. To compare the "
                f"others with them, add {beam} to beams and run it again."
            )
    for row in task.rows:
        if row.budget is None:
            continue
        unit, amount = row.budget
        spent = max((getattr(run, unit) for run in row.runs), default=0)
        if spent > _OVERSPENT * amount:
            yield (
                f"{row.label} used {spent / amount - 1:.0%} more than the budget, since an update "
                "that has begun is finished."
            )
        for run in row.runs:
            for warning in run.warnings[:1]:
                yield f"{row.label}, seed {run.seed}: {warning}"
