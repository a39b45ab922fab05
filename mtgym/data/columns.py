"""Which of a table's columns hold the source and the references."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from mtgym.data.corpus import Languages
from mtgym.data.language_names import marked, words

SOURCE_WORDS = ("source", "sources", "src")
TARGET_WORDS = ("target", "targets", "tgt", "trg", "reference", "references", "ref", "refs")

_ROLES = {"S": (*SOURCE_WORDS, "original"), "T": (*TARGET_WORDS, "translation", "translations")}
_FILLER = re.compile(r"(text|txt|sentence|sent|segment|string|gold|human)s?|\d+|[a-d]|")
_NUMBER = re.compile(r"[_.](\d+|[a-d])$")
_LATER = re.compile(r"[_.]([2-9]|[b-d])$")
_ALSO_WORDS = ("id", "no", "mt")  # Indonesian, Norwegian and Maltese
_LONGEST_HEADING = 80
_HEADING_WORDS = {"text", "sentence", "input", "output", "id", "unnamed"}.union(*_ROLES.values())
_LABEL = re.compile(r"#? ?[\w()/:-]+( [\w()/:-]+){0,2}|")
_NOT_TEXT = re.compile(r"(?i)[\W\d_]+|(?=.*\d)[!-~]+|https?://\S+|nan|n/a|none|null|true|false")
_ROWS_LOOKED_AT = 500
_LEAST_LIKENESS = 0.2  # two translations of a sentence share about 0.5, other text under 0.1


class _Heading(NamedTuple):
    side: str
    """S or T."""
    closeness: int
    """2 if it names the language as the pair does, 1 for a variety of it, 0 for just a role."""


def by_heading(names: Sequence[str], languages: Languages) -> tuple[list[str], list[str]]:
    """Return the columns that could be the source, and those that could be references."""
    short = (name for name in names if len(name) <= _LONGEST_HEADING)
    found = {name: each for name in short if (each := _heading(name, languages))}
    roles = {each.side for each in found.values() if not each.closeness}
    if len(roles) == 2:
        found = {name: each for name, each in found.items() if not is_also_word(name)}
    if len({each.side for each in found.values() if each.closeness}) == 2:
        # Beside de and en, a column called source says where the pair came from.
        found = {name: each for name, each in found.items() if each != ("S", 0)}
    exact = {each.side for each in found.values() if each.closeness == 2}
    found = {n: each for n, each in found.items() if each.closeness != 1 or each.side not in exact}
    sources = [name for name, each in found.items() if each.side == "S"]
    return sources, [name for name in found if name not in sources]


def called(column: str, names: Sequence[str]) -> list[str]:
    """Return the names that are spelled like `column`. A nested key answers to its last part."""
    alike = [name for name in names if words(name) == words(column)]
    return alike or [name for name in names if words(name).endswith(f".{words(column)}")]


def are_references(names: Sequence[str]) -> bool:
    """Whether all are references, like en and ref2. Beside ref, a target may be a machine's."""
    firsts = (name for name in map(words, names) if not _LATER.search(name))
    return len({_NUMBER.sub("", name) for name in firsts}) < 2


def is_also_word(name: str) -> bool:
    """Whether a heading such as `id`, `No.` or `text_id` may name no language at all."""
    return any(part in _ALSO_WORDS for part in re.split("[_.]", words(name)))


def names_language(name: str, languages: Languages) -> bool:
    """False for `source` and `target`, which do not say which language is where."""
    return not marked(name, languages).islower()


def looks_like_header(rows: Sequence[Sequence[str]], languages: Languages, is_denied: bool) -> bool:
    """Whether the first row may name the columns, in words that `by_heading` does not know.

    Args:
        is_denied: The user says that there is no header, so only a header's usual words count.
    """
    first, *others = rows[:_ROWS_LOOKED_AT]

    def kind(row: Sequence[str]) -> int:
        """0 for sentences, 1 for labels, and 2 for labels that are usual in a header."""
        if not all(_LABEL.fullmatch(cell.strip()) for cell in row):
            return 0
        parts = {part for cell in row for part in re.split("[_.]", words(cell))}
        marks = [marked(cell, languages) for cell in row]
        own = set("ST").intersection("".join(marks))
        if len(own) == 2 or all(map(str.isupper, marks)) or not parts.isdisjoint(_HEADING_WORDS):
            return 2
        cells = [cell.strip() for cell in row]
        share_a_word = len({cell.rpartition(" ")[2] for cell in cells}) == 1
        return int(bool(own) or share_a_word or " " not in "".join(cells))

    level = kind(first)
    if level <= is_denied or not others:
        return level == 2
    return sum(kind(row) >= level for row in others) <= 0.1 * len(others)


def is_not_text(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, ids, dates, addresses or nothing."""
    filled = [cell for cell in map(str.strip, cells[:: len(cells) // _ROWS_LOOKED_AT + 1]) if cell]
    return sum(bool(_NOT_TEXT.fullmatch(cell)) for cell in filled) >= 0.6 * len(filled)


def may_agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns share as much, row by row, as translations of the same sentences do."""
    rows = [(a, b) for a, b in zip(first, second, strict=True) if a.strip() and b.strip()]
    if not any(" " in cell.strip() for cell in (*first, *second)):
        return 2 * len({b for _, b in rows}) > len(rows) - 1  # synonyms differ, but labels repeat
    trigrams = [(_trigrams(a), _trigrams(b)) for a, b in rows[:: len(rows) // _ROWS_LOOKED_AT + 1]]
    shared = sum(2 * len(a & b) for a, b in trigrams)
    return shared >= _LEAST_LIKENESS * sum(len(a) + len(b) for a, b in trigrams)


def _heading(name: str, languages: Languages) -> _Heading | None:
    """Read `de`, `German text`, `Source (en-US)`, `ref_2` or `translation.de`."""
    parts = set(filterfalse(_FILLER.fullmatch, re.split("[_.]", marked(name, languages))))
    marks = parts.difference(*_ROLES.values())
    if len(marks) == 1 and (mark := marks.pop()) in ("S", "T", "S~", "T~"):
        return _Heading(mark[0], 1 if "~" in mark else 2)
    for side, role in _ROLES.items():
        if parts and parts.issubset(role):
            return _Heading(side, 0)
    is_nested = re.fullmatch(r"\w+\.[\w-]+", name)
    return _heading(name.partition(".")[2], languages) if is_nested else None


def _trigrams(text: str) -> set[bytes]:
    """Return the trigrams of bytes, so that one Chinese character counts like three letters."""
    data = f" {text.strip().lower()} ".encode()
    return {data[i : i + 3] for i in range(len(data) - 2)}
