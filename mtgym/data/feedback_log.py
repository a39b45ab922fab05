"""A log of rated translations, or of preferences. It is streamed, so it may be large."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mtgym.data.language_names import words
from mtgym.data.lines import File
from mtgym.data.table import Table, as_text, listed
from mtgym.errors import MtgymError, require, warn
from mtgym.files import check_format

FORMAT_VERSION = 1

_Roles = Mapping[str, Sequence[str]]
"""What the column of each role may be called."""
_RATED: _Roles = {
    "source": ("source", "src", "original", "input"),
    "translation": (
        *("translation", "hypothesis", "hyp", "mt", "output", "target", "tgt"),
        *("prediction", "pred", "candidate", "completion", "response"),
    ),
    "rating": ("rating", "reward", "score"),
    "log_prob": ("log_prob", "logprob", "log_probability", "logp"),
}
_PAIRED: _Roles = {
    "source": (*_RATED["source"], "prompt"),
    "chosen": ("chosen", "preferred", "better"),
    "rejected": ("rejected", "dispreferred", "worse"),
    "tie": ("tie", "tied", "is_tie"),
}
_OPTIONAL = ("log_prob", "tie")
_NO_TIE = ("", "0", "0.0", "false", "no", "none", "nan")
_MAY_BE_REFERENCES = ("target", "tgt")
_ROWS_LOOKED_AT = 20  # for sentences in a further column
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")


class LogRow(NamedTuple):
    source: str
    translation: str
    rating: float
    log_prob: float = math.nan
    """The natural logarithm of the translation's probability under its sampler, or NaN."""
    tokens: list[int] | None = None
    """The actions that were sampled. Several sequences of actions can spell one text."""


class Preference(NamedTuple):
    source: str
    chosen: str
    rejected: str


def json_line(row: LogRow | Preference) -> str:
    return json.dumps({"mtgym_log": FORMAT_VERSION, **row._asdict()}, ensure_ascii=False) + "\n"


def holds_preferences(path: Path, columns: str | None = None) -> bool:
    """Whether the log has a chosen and a rejected translation in each row, and no rating."""
    found = set(re.findall(r"(\w+)\s*=", (columns or "").lower())) - {"source", "tie"}
    if not found:
        table, _ = _open(path, roles := {**_RATED, **_PAIRED}, None)
        names = table.header or list(next(iter(table), (0, {}))[1])
        found = {role for role in roles if _called(role, roles, {}, names)}
    is_rated = {"translation", "rating"} <= found
    require(
        not (is_rated and {"chosen", "rejected"} <= found),
        f"{path} has the columns of both ratings and preferences. Choose with --columns "
        "rating=NAME or --columns chosen=NAME.",
    )
    return not is_rated and not found.isdisjoint(("chosen", "rejected"))


def read_preferences(path: Path, columns: str | None = None) -> Iterator[tuple[int, Preference]]:
    """Yield each pair that is no tie after its line number, and then count ties and contradictions.

    Pairs that contradict each other all stay, since together they say how close the two are.
    """
    table, told = _open(path, _PAIRED, columns)
    ties, seen = 0, Counter[tuple[int, ...]]()
    for number, record, taken in _records(table, _PAIRED, told):
        try:
            values = _values(path, record, taken)
            texts = (_text(values[role], table.separator).strip() for role in Preference._fields)
            pair = Preference(*texts)
            require(bool(pair.source), "the source is blank.")
        except MtgymError as error:
            raise MtgymError(f"{table.place(number)}: {error}") from None
        if pair.chosen == pair.rejected or str(values.get("tie")).strip().lower() not in _NO_TIE:
            ties += 1
        else:
            seen[tuple(map(hash, pair))] += 1
            yield number, pair
    require(bool(seen), f"{path} holds no pair that is not a tie.")
    opposed = sum(count for (x, won, lost), count in seen.items() if (x, lost, won) in seen)
    if ties or opposed:
        warn(
            f"{path}: of {ties + seen.total():,} pairs, {ties:,} are ties and are left out, and "
            f"{opposed:,} contradict another pair and are kept."
        )


def read_log(path: Path, columns: str | None = None) -> Iterator[tuple[int, LogRow]]:
    """Yield each row after its line number.

    Args:
        columns: Which columns to take, as in `translation=prediction,rating=stars`, or as names in
            the order source, translation, rating, log_prob. `a|b` is the first that the file has.
    """
    require(
        not holds_preferences(path, columns), f"{path} holds preferences, and this needs ratings."
    )
    table, told = _open(path, _RATED, columns)
    highest, is_total = -math.inf, False
    for number, record, taken in _records(table, _RATED, told):
        try:
            row = _row(path, record, taken, table.separator)
        except MtgymError as error:
            raise MtgymError(f"{table.place(number)}: {error}") from None
        is_total = not row.translation and (
            row.rating > highest > -math.inf or bool(_TOTAL.fullmatch(row.source))
        )
        highest = max(highest, row.rating)
        yield number, row
    if is_total and table.separator:
        raise MtgymError(
            f"{table.place(number)}: the last row has no translation, and looks like a "
            "spreadsheet's total. Remove it or, if it is a rated translation, move it up."
        )


def log_columns(path: Path, columns: str | None = None) -> str:
    """Return the columns that are taken from the first row, as `columns` would say it."""
    roles = _PAIRED if holds_preferences(path, columns) else _RATED
    table, told = _open(path, roles, columns)
    for _, _, taken in _records(table, roles, told):
        return ",".join(f"{role}={name}" for role, name in taken.items())
    raise MtgymError(f"{path} holds no rows.")


def _open(path: Path, roles: _Roles, columns: str | None) -> tuple[Table, dict[str, str]]:
    """The table, and what `columns` says for each role."""
    entries, told = columns.split(",") if columns else [], {}
    for entry, next_role in zip(entries, [*roles, *entries], strict=False):
        role, _, name = entry.partition("=") if "=" in entry else (next_role, "", entry)
        role = words(role)
        require(
            role in roles and role not in told,
            f"--columns takes ROLE=NAME once for any of {', '.join(roles)}, not {entry!r}.",
        )
        told[role] = name

    def rate_header(names: list[str]) -> int:
        return max(sum(bool(_called(role, roles, told, names)) for role in roles) - 1, 0)

    return Table(File.at(path), rate_header), told


def _records(
    table: Table, roles: _Roles, told: dict[str, str]
) -> Iterator[tuple[int, dict[str, Any], dict[str, str]]]:
    """Each record with its number, and its column for each role."""
    keys: list[str] = []
    taken: dict[str, str] = {}
    for index, (number, record) in enumerate(table):
        if index < _ROWS_LOOKED_AT or not (table.separator or list(record) == keys):
            keys = table.header or list(record)
            try:
                taken = _choose(roles, told, dict.fromkeys(keys) | record)
            except MtgymError as error:
                raise MtgymError(f"{table.place(table.header_line or number)}: {error}") from None
        yield number, record, taken


def _called(role: str, roles: _Roles, told: dict[str, str], names: Sequence[str]) -> list[str]:
    if role not in told:
        return [name for name in names if words(name).removesuffix("_text") in roles[role]]
    found = ([n for n in names if n and words(n) == words(each)] for each in told[role].split("|"))
    return next(filter(None, found), [])


def _choose(roles: _Roles, told: dict[str, str], record: dict[str, Any]) -> dict[str, str]:
    claimed = {name for role in told for name in _called(role, roles, told, list(record))}
    free = [name for name in record if name not in claimed]
    found = {
        role: _called(role, roles, told, list(record) if role in told else free) for role in roles
    }
    unused = [name for name in free if not any(name in names for names in found.values())]
    for role, names in found.items():
        is_optional = role in _OPTIONAL and (not told.get(role) or "|" in told[role])
        require(
            bool(names) or is_optional,
            f"no column is called {told.get(role) or ' or '.join(roles[role])}. A log is JSON "
            f"Lines, or a table with a header. Name the column with --columns {role}=NAME.",
        )
        if names and role not in told and words(names[0]) != role:
            # Beside `score` or `target`, a `human_rating` or a column of sentences may be meant.
            takes_any_text = words(names[0]).startswith(_MAY_BE_REFERENCES)
            names = names + [
                name
                for name in unused
                if not words(name).startswith("ref")
                and (
                    re.sub(r"_\d+$", "", words(name)).rpartition("_")[2] in roles[role]
                    or (takes_any_text and _is_sentence(record[name]))
                )
            ]
        require(
            len(names) < 2,
            f"the columns {listed(names)} could each be the {role}. Choose one with --columns "
            f"{role}=NAME.",
        )
    taken = {role: names[0] for role, names in found.items() if names}
    require(len(set(taken.values())) == len(taken), "--columns gives one column two roles.")
    return taken


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and bool(
        re.search(r"[^\W\d]\W* \w|[^\W\d][.!?]|[^\0-\x7f]", value)
    )


def _values(path: Path, record: dict[str, Any], taken: dict[str, str]) -> dict[str, Any]:
    if (version := record.get("mtgym_log")) not in (None, "", str(FORMAT_VERSION)):
        check_format(path, version, FORMAT_VERSION)
    values = {role: record.get(name) for role, name in taken.items()}
    for role, value in values.items():
        require(value is not None or role in _OPTIONAL, f"the row has no {role}.")
    return values


def _text(value: Any, separator: str) -> str:
    """A table holds typed or pasted text, and JSON exactly what a system wrote."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0].get("content", value)  # a conversation of one message, as in TRL
    return unicodedata.normalize("NFC", as_text(value).strip()) if separator else as_text(value)


def _row(path: Path, record: dict[str, Any], taken: dict[str, str], separator: str) -> LogRow:
    values = _values(path, record, taken)
    source, translation = (_text(values[role], separator) for role in ("source", "translation"))
    require(bool(source.strip()), "the source is blank.")
    log_prob, tokens = values.get("log_prob"), record.get("tokens")
    is_blank = log_prob is None or (isinstance(log_prob, str) and not log_prob.strip())
    log_prob = math.nan if is_blank else _number("log_prob", log_prob, separator)
    if log_prob > 0:
        raise MtgymError(f"log_prob is {log_prob}, but a log-probability is 0 or less.")
    are_ids = isinstance(tokens, list) and all(type(each) is int for each in tokens)
    rating = _number("rating", values["rating"], separator)
    return LogRow(source, translation, rating, log_prob, tokens if are_ids else None)


def _number(name: str, value: Any, separator: str) -> float:
    # Files with semicolons have decimal commas. In others, 1,234 may be a thousand and more.
    comma = "," if separator == ";" else r",(?!\d{3}\b)"
    try:
        number = float(re.sub(comma, ".", value).replace("−", "-") if type(value) is str else value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise MtgymError(f"the {name} must be a finite number such as -0.5, not {value!r:.60}.")
    return number
