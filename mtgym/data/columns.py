"""What a table's columns are called, and what a column without a name seems to hold."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from mtgym.data.corpus import Languages

_Item = TypeVar("_Item")

_SOURCE = "source|src"
_REFERENCE = "target|tgt|trg|reference|ref|translation"
_FILLER = r"text|txt|sentence|sent|segment|string|\d"
_LANGUAGE = (
    "[a-z]{2}([-_][a-z]{2,4})?|[a-z]+(ish|ese|ian)"
    "|arabic|czech|deutsch|dutch|french|german|hindi|korean"
)
_HEADING_WORD = re.compile(
    rf"\b({_SOURCE}|{_REFERENCE}|text|sentence|input|output|original|id|score|col|column)\d*\b|_"
)
_LABEL = re.compile(r"#? ?[\w()/:-]+( [\w()/:-]+)?")
_NOT_TEXT = re.compile(
    r"[\W\d_]+|(?=.*\d)[!-~]+|https?://\S+|nan|n/a|none|null|true|false", re.IGNORECASE
)
_ROWS_LOOKED_AT = 500
_LEAST_LIKENESS = 0.2  # two translations of a sentence share about 0.5, other text under 0.1


class Headings:
    """What the columns of a pair may be called: `de`, `source`, `Source text`, `ref_2`, ..."""

    def __init__(self, languages: Languages | None) -> None:
        source, target = (
            (re.escape(code).replace("_", "[-_]") for code in languages)
            if languages
            else ("source", "target")
        )
        self.is_source = _heading(source, _SOURCE).fullmatch
        self.is_reference = _heading(target, _REFERENCE).fullmatch
        self.names_source = re.compile(f"(?<![a-z]){source}(?![a-z])").search
        self.names_target = re.compile(f"(?<![a-z]){target}(?![a-z])").search

    def name_a_language(self, names: Iterable[str]) -> bool:
        """False for `source` and `target`, which do not say which language is where."""
        return any(self.names_source(name) or self.names_target(name) for name in names)


def heading(cell: str) -> str:
    return cell.strip().strip('"').lower()


def looks_like_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row may name the columns, in words that `Headings` does not know."""
    names = [name for name in map(heading, rows[0]) if name]
    if len(names) < 2 or not _are_labels(names):
        return False
    others = [[heading(cell) for cell in row] for row in rows[1:_ROWS_LOOKED_AT]]
    if all(re.fullmatch(_LANGUAGE, name) for name in names[:2]):
        return True
    if _has_heading_word(names):  # unless every row has one
        return not others or _are_few([_has_heading_word(row) for row in others])
    return bool(others) and _are_few([_are_labels(row) for row in others])


def is_not_text(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, ids, dates or addresses."""
    filled = [cell for cell in map(heading, _spread(cells)) if cell]
    return sum(bool(_NOT_TEXT.fullmatch(cell)) for cell in filled) > 0.6 * len(filled)


def are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns share as much, row by row, as translations of the same sentences do."""
    rows = [(a, b) for a, b in zip(first, second, strict=True) if a.strip() and b.strip()]
    trigrams = [(_trigrams(a), _trigrams(b)) for a, b in _spread(rows)]
    shared = sum(2 * len(a & b) for a, b in trigrams)
    return shared >= _LEAST_LIKENESS * sum(len(a) + len(b) for a, b in trigrams)


def _heading(language: str, role: str) -> re.Pattern[str]:
    name, filler = f"{language}|(?:{role})s?", f"(?:{_FILLER})s?"
    more = rf"(?:[ _.(-]{{0,2}}(?:{name}|{filler})\)?){{0,3}}"
    return re.compile(rf"#? ?(?:{filler}[ _.-]?)?(?:{name}){more}")


def _are_labels(names: Sequence[str]) -> bool:
    return all(_LABEL.fullmatch(name) for name in names if name)


def _has_heading_word(names: Sequence[str]) -> bool:
    return any(map(_HEADING_WORD.search, names))


def _are_few(flags: Sequence[bool]) -> bool:
    return sum(flags) <= 0.1 * len(flags)


def _spread(items: Sequence[_Item]) -> Sequence[_Item]:
    return items[:: len(items) // _ROWS_LOOKED_AT + 1]


def _trigrams(text: str) -> set[bytes]:
    """Of bytes, so that one Chinese character counts like three letters."""
    data = f" {text.strip().lower()} ".encode()
    return {data[i : i + 3] for i in range(len(data) - 2)}
