"""Reading sources and references from a table, for `mtgym prepare` and for task folders."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from mtgym.data import columns as headings
from mtgym.data.corpus import Languages
from mtgym.data.language_names import direction, marked, words
from mtgym.data.lines import File
from mtgym.data.table import Table, as_text, listed
from mtgym.errors import MtgymError, require

ASK_FOR_COLUMNS = "Choose two with --columns SOURCE TARGET"

_Records = list[tuple[int, dict[str, Any]]]
_BY_NUMBER = ", by name or, for a table without a header, by number as in --columns 1 2"
_LANGUAGE_COLUMN = re.compile(
    r"(?:(?P<S>source|src)|(?P<T>target|tgt|trg))_lang(?:uage)?"
    r"|(?P<ST>lp|direction|(lang(uage)?_?)?pair)"
)
_ASK_FOR_HEADER = (
    "Head a task's table with the languages of --pair, or with source, ref1, ref2 and so on, and "
    "remove other columns. Or choose two with `mtgym prepare --columns`"
)


class Row(NamedTuple):
    source: str
    references: list[str]
    others: dict[str, Any]
    """The values in the further columns."""
    number: int = 0


def read_parallel(
    file: File,
    languages: Languages,
    columns: Sequence[str] | None = None,
    *,
    is_task: bool = False,
) -> tuple[str, list[Row]]:
    """Return a description of the columns that were taken, and the rows.

    Args:
        columns: The source's and the reference's, by name or number. By default the header says.
        is_task: Whether every column must be the source or a reference.
    """
    ask = _ASK_FOR_HEADER if is_task else ASK_FOR_COLUMNS
    numbers = [int(each) for each in columns or () if each.isdecimal() and len(each) < 9]

    def candidates(names: Sequence[str]) -> Sequence[list[str]]:
        if columns and len(numbers) < 2:
            return [headings.called(column, names) for column in columns]
        return headings.by_heading(names, languages)

    table = Table(file, lambda names: all(candidates(names)))
    records = [(number, _with_nested(record)) for number, record in table]
    require(bool(records), f"{file.name} is empty: it holds no sentences.")
    names = list({n: 0 for _, each in records for n in each if not isinstance(each[n], dict)})
    is_unnamed = bool(table.separator) and not table.header
    if is_unnamed:
        ask += _BY_NUMBER * (not is_task)
        names = _filled_columns(table, records, is_task)
    if len(numbers) == 2:
        require(
            all(1 <= number <= len(names) for number in numbers),
            f"{file.name} has no such columns. Its own are numbered from 1 to {len(names)}.",
        )
        sources, targets = ([names[number - 1]] for number in numbers)
    elif is_unnamed and not columns and (is_task or len(names) == 2):
        sources, targets = names[:1], names[1:]
    else:
        sources, targets = candidates(names)
    if not (sources and targets):
        seen = [cell or "" for cell in records[0][1].values()] if is_unnamed else names
        wanted = listed(columns) if columns else f"{listed(languages)}, nor 'source' and 'target'"
        raise MtgymError(f"{file.name}: found {listed(seen)}, but not the columns {wanted}. {ask}.")
    chosen, is_repeated = [*sources, *targets], len(set(map(words, targets))) < len(targets)
    are_references = headings.are_references(targets) and (is_task or not is_repeated)
    require(
        is_unnamed or (len(sources) == 1 and are_references),
        f"{file.name}: the columns {listed(chosen)} could each be meant. {ask}.",
    )
    require(sources != targets, "--columns takes two different columns.")
    others = [name for name in names if name not in chosen]
    require(
        not (is_task and others),
        f"{file.name}: {listed(others)} is neither the source nor a reference. {ask}.",
    )
    rows = _rows(table, records, chosen, set(names) - set(targets[1:]))
    texts = [[row.source, *row.references] for row in rows]
    require(
        not (is_unnamed and headings.looks_like_header(texts, languages, bool(columns))),
        f"{file.name}: the first row, {listed(texts[0])}, may be a header or a pair. {ask}.",
    )
    if not columns:
        _require_sentences(file, chosen, texts, is_unnamed, ask)
        if not any(headings.names_language(name, languages) for name in chosen if not is_unnamed):
            _require_direction(file, languages, chosen, rows, ask)
    further = f"; it also has {listed(others)}" if others else ""
    return f"sources from {listed(sources)}, references from {listed(targets)}{further}", rows


def _with_nested(record: dict[str, Any]) -> dict[str, Any]:
    """Add a dotted key for each value one level down, as in Hugging Face's `translation.de`."""
    nested = ((key, value) for key, value in record.items() if isinstance(value, dict))
    return record | {f"{key}.{name}": each[name] for key, each in nested for name in each}


def _filled_columns(table: Table, records: _Records, is_task: bool) -> list[str]:
    """The columns of a table without a header. Only a task's rows may differ in length."""
    filled = ([int(name) for name in each if (each[name] or "").strip()] for _, each in records)
    widths = [max(each, default=0) for each in filled]
    usual = Counter(len(record) for _, record in records).most_common(1)[0][0]
    require(
        not is_task or widths[0] > 1 or widths.count(1) > 1 or len(widths) == 1,
        f"{table.place(records[0][0])}: no tab, or no reference. If it is a title, remove it.",
    )
    for (number, record), width in zip(records, widths, strict=True):
        if not is_task and width > usual:
            raise table.uneven(number, len(record), usual)
    return [str(number + 1) for number in range(max(*widths, 2))]


def _rows(table: Table, records: _Records, chosen: list[str], needed: set[str]) -> list[Row]:
    rows = []
    for number, record in records:
        if table.separator and not needed.issubset(record):
            raise table.uneven(number, len(record), len(needed))
        values = [record.pop(chosen[0], None)]
        for value in (record.pop(name, None) for name in chosen[1:]):
            values += value if isinstance(value, list) else [value]
        try:
            source, *references = map(as_text, values)
        except MtgymError as error:
            raise MtgymError(f"{table.place(number)}: {error}") from None
        rows.append(Row(source, references or [""], record, number))
    return rows


def _require_sentences(
    file: File, names: list[str], rows: list[list[str]], is_unnamed: bool, ask: str
) -> None:
    """Refuse columns that hold scores, ids or labels in place of sentences."""
    texts = list(zip_longest(*rows, fillvalue=""))
    no_text = [headings.is_not_text(cells) for cells in texts]
    for index, name in enumerate(names[: len(texts)]):
        if is_unnamed or headings.is_also_word(name):
            require(
                not no_text[index] or (is_unnamed and all(no_text)),
                f"{file.name}: column {name} holds numbers or ids, or nothing. {ask}.",
            )
    for index in range(2, len(texts) if is_unnamed else 0):
        require(
            headings.may_agree(texts[1], texts[index]),
            f"{file.name}: column {index + 1} has too little in common with column 2 to be a "
            f"reference. It may hold labels, or the rest of a sentence with a tab in it. {ask}.",
        )


def _require_direction(
    file: File, languages: Languages, chosen: list[str], rows: list[Row], ask: str
) -> None:
    """Refuse a table whose name or language column states another direction than the pair."""
    stated = direction(file.path, languages)
    require(
        stated in ("", "ST"),
        f"{file.name} is named for {'the opposite' if stated == 'TS' else 'another'} direction. "
        f"{ask}, as in --columns {shlex.join(chosen[1::-1])}.",
    )
    for name in dict.fromkeys(name for row in rows for name in row.others):
        if match := _LANGUAGE_COLUMN.fullmatch(words(name)):
            for value in {str(row.others[name]) for row in rows if row.others.get(name)}:
                require(
                    re.sub("[^STX]", "", marked(value, languages)) in ("", match.lastgroup),
                    f"{file.name}: the column {name!r} says {value!r:.40}, and the pair is "
                    f"{'-'.join(languages)}. Keep only the rows of one direction. {ask}.",
                )
