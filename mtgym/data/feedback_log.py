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
        *("prediction", "pred", "candidate", "completion", "response", "generated"),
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
    found = set(re.findall(r"(\w+)\s*=", (columns or "").lower())) - {"source", "tie", "text"}
    if not found:
        log = _Log(path, {**_RATED, **_PAIRED}, None)
        names = log.table.header or list(next(iter(log.table), (0, {}))[1])
        found = {role for role in log.roles if log.called(role, names)}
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
    ties, seen = 0, Counter[tuple[int, ...]]()
    for number, values in _Log(path, _PAIRED, columns).rows():
        pair = Preference(*(values[role].strip() for role in Preference._fields))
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
            `text=exact` takes a table's rows as they are.
    """
    require(
        not holds_preferences(path, columns), f"{path} holds preferences, and this needs ratings."
    )
    log, highest, is_total = _Log(path, _RATED, columns), -math.inf, False
    for number, values in log.rows():
        row = LogRow(**values)
        is_total = not row.translation and (
            row.rating > highest > -math.inf or bool(_TOTAL.fullmatch(row.source))
        )
        highest = max(highest, row.rating)
        yield number, row
    if is_total and log.is_typed:
        raise MtgymError(
            f"{log.table.place(number)}: the last row has no translation, and looks like a "
            "spreadsheet's total. Remove it or, if it is a rated translation, move it up."
        )


def log_columns(path: Path, columns: str | None = None) -> str:
    """Return the columns that are taken from the first row, as `columns` would say it."""
    log = _Log(path, _PAIRED if holds_preferences(path, columns) else _RATED, columns)
    require(any(log.rows()), f"{path} holds no rows.")
    return ",".join(f"{role}={name}" for role, name in log.taken.items())


class _Log:
    """A table whose columns have roles."""

    def __init__(self, path: Path, roles: _Roles, columns: str | None) -> None:
        self.roles, self._told = roles, dict[str, str]()
        self.taken: dict[str, str] = {}
        """The column of each role in the latest row."""
        entries = columns.split(",") if columns else []
        for entry, next_role in zip(entries, [*roles, *entries], strict=False):
            role, _, name = entry.partition("=") if "=" in entry else (next_role, "", entry)
            require(
                (words(role) in roles or entry == "text=exact") and words(role) not in self._told,
                f"--columns takes ROLE=NAME once for any of {', '.join(roles)}, not {entry!r}.",
            )
            self._told[words(role)] = name
        self.table = Table(File.at(path), self._rate_header)
        self.is_typed = not self._told.pop("text", None) and bool(self.table.separator)
        """A table holds typed or pasted text, and JSON exactly what a system wrote."""

    def rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each row's number, and its checked value for each role."""
        table, keys = self.table, list[str]()
        for index, (number, record) in enumerate(table):
            blamed = table.header_line or number
            try:
                if index < _ROWS_LOOKED_AT or not (table.separator or list(record) == keys):
                    keys = table.header or list(record)
                    self.taken = self._choose(dict.fromkeys(keys) | record)
                blamed = number
                values = self._values(record)
            except MtgymError as error:
                raise MtgymError(f"{table.place(blamed)}: {error}") from None
            yield number, values

    def called(self, role: str, names: Sequence[str]) -> list[str]:
        """Return the names that fit a role."""
        if role not in self._told:
            return [name for name in names if words(name).removesuffix("_text") in self.roles[role]]
        wanted = map(words, self._told[role].split("|"))
        return next(filter(None, ([n for n in names if n and words(n) == w] for w in wanted)), [])

    def _rate_header(self, names: list[str]) -> int:
        return max(sum(bool(self.called(role, names)) for role in self.roles) - 1, 0)

    def _choose(self, record: dict[str, Any]) -> dict[str, str]:
        roles, told = self.roles, self._told
        claimed = {name for role in told for name in self.called(role, list(record))}
        free = [name for name in record if name not in claimed]
        found = {role: self.called(role, list(record) if role in told else free) for role in roles}
        unused = [name for name in free if not any(name in names for names in found.values())]
        for role, names in found.items():
            is_optional = role in _OPTIONAL and (not told.get(role) or "|" in told[role])
            require(
                bool(names) or is_optional,
                f"no column is called {told.get(role) or ' or '.join(roles[role])}. A log is JSON "
                f"Lines, or a table with a header. Name the column with --columns {role}=NAME.",
            )
            if names and role not in told and (role == "translation" or words(names[0]) != role):
                # Beside `score` or `target`, `human_rating` or a column of sentences may be meant.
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

    def _values(self, record: dict[str, Any]) -> dict[str, Any]:
        if (version := record.get("mtgym_log")) not in (None, "", str(FORMAT_VERSION)):
            check_format(Path(self.table.file.name), version, FORMAT_VERSION)
        values: dict[str, Any] = {}
        for role, name in self.taken.items():
            value = record.get(name)
            if role in _OPTIONAL and str(value).strip() in ("", "None"):
                continue
            if value is None:
                raise MtgymError(f"the row has no {role}.")
            if role in ("rating", "log_prob"):
                values[role] = _number(role, value, self.table.separator)
            else:
                values[role] = str(value) if role == "tie" else self._text(value)
        require(bool(values["source"].strip()), "the source is blank.")
        if (log_prob := values.get("log_prob", 0)) > 0:
            raise MtgymError(f"log_prob is {log_prob}, but a log-probability is 0 or less.")
        if isinstance(ids := record.get("tokens"), list) and all(type(i) is int for i in ids):
            values["tokens"] = ids
        return values

    def _text(self, value: Any) -> str:
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
            value = value[0].get("content", value)  # a conversation of one message, as in TRL
        text = as_text(value)
        return unicodedata.normalize("NFC", text.strip()) if self.is_typed else text


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and bool(
        re.search(r"[^\W\d]\W* \w|[^\W\d][.!?]|[^\0-\x7f]", value)
    )


def _number(name: str, value: Any, separator: str) -> float:
    # Files with semicolons have decimal commas. In others, 1,234 may be a thousand and more.
    comma = "," if separator == ";" else r",(?!\d{3}\b)"
    try:
        text = re.sub(comma, ".", value) if "," in str(value) else value
        number = float(text.replace("−", "-") if type(text) is str else text)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise MtgymError(f"the {name} must be a finite number such as -0.5, not {value!r:.60}.")
    return number
