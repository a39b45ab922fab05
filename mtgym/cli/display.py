"""Results on standard output, progress on standard error. Users' text is never markup."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mtgym.data import printable

_SHOWN = {"reward": ".3f", "loss": ".3f", "dev_bleu": ".1f"}


def print_json(value: Any) -> None:
    """Print a value as indented JSON on standard output."""
    print(json.dumps(value, indent=2))


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "", width: int = 200
) -> None:
    """Print a table of strings on standard output, with control characters made harmless.

    Args:
        headings: The name of each column.
        rows: For each row, a string for each column. It is never read as markup.
        title: A line to show above the table.
        width: The most columns that a line may take in a file or a pipe.
    """
    table = Table(box=box.SIMPLE_HEAD, title=Text(printable(title), "bold"), title_justify="left")
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = width
    console.print(table)


@contextmanager
def training_progress(name: str, *, silent: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a run's `on_step`: a bar in a terminal, and elsewhere a line at each evaluation."""
    console, latest = Console(stderr=True, quiet=silent), dict[str, Any]()
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[figures]}", markup=False),
        console=console,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    bar = bars.add_task(printable(name), total=1.0, visible=False)

    def show(record: dict[str, Any]) -> None:
        latest.update(record)
        figures = "  ".join(
            f"{key.replace('dev_bleu', 'dev BLEU')} {latest[key]:{style}}"
            for key, style in _SHOWN.items()
            if latest.get(key) is not None and not (key == "loss" and "reward" in latest)
        )
        bars.update(bar, completed=record["progress"], figures=figures, visible=True)
        if bars.disable and ("dev_bleu" in record or record["progress"] == 1):
            line = f"{name}  {record['progress']:4.0%}  {record['episodes']:,} episodes  {figures}"
            console.out(printable(line), highlight=False)

    with bars:
        yield show
