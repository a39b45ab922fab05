"""Reading a translation memory in TMX."""

import re
from collections import defaultdict
from collections.abc import Collection
from xml.etree import ElementTree

from mtgym.data.corpus import Languages
from mtgym.data.language_names import marked
from mtgym.data.languages import language_code
from mtgym.data.lines import File
from mtgym.data.parallel import ASK_FOR_COLUMNS, Row
from mtgym.data.table import listed
from mtgym.errors import blaming, require

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_CODES = ("bpt", "ept", "it", "ph", "ut")  # they hold the original file's markup
_BREAK = re.compile(
    r"(?i)^(x-)?([lpc]b|br|tab|nbsp|\w*-?break|newline):|:\s+$|&(nbsp|#10|#160);"
    r"|</?(\w:)?(br|hr|p|div|li|t[dhr]|h\d|tab)\b|\\(n|t|par|line|tab)\b"
)
_STYLE = re.compile(
    r"(?i)^(x-)?(bold|italic|ulined|font|color|scap|index):|&shy;|\xad|\\(b|i|ul|-)"
    r"|</?(b|i|u|em|strong|span|font|su[bp]|cf|g|wbr)\b"
)
_OBJECT = "\0"  # no XML holds one


def read_tmx(
    file: File, languages: Languages, columns: Languages | None = None
) -> tuple[str, list[Row]]:
    units = []
    misread = ElementTree.ParseError, LookupError, ValueError, RecursionError
    with file.open() as stream, blaming(f"Cannot read {file.name} as TMX", *misread):
        for _, element in ElementTree.iterparse(stream):
            if _tag(element) == "tu":
                units.append(_segments(element))
                element.clear()
    present = dict.fromkeys(language for unit in units for language in unit)
    wanted = (language_code(columns[0]), language_code(columns[1])) if columns else languages
    sides = [_spellings(file, wanted, side, present, bool(columns)) for side in (0, 1)]
    rows = []
    for unit in units:
        sources, targets = (next(filter(None, map(unit.get, codes)), [""]) for codes in sides)
        rows += [Row(source, targets, {}) for source in sources]
    return f"sources from {listed(sides[0])}, references from {listed(sides[1])}", rows


def _segments(unit: ElementTree.Element) -> dict[str, list[str]]:
    segments: dict[str, list[str]] = defaultdict(list)
    for variant in unit.findall("{*}tuv"):
        language = language_code(variant.get(_LANG) or variant.get("lang") or "")
        for text in map(_text, variant.findall("{*}seg")):
            parted = re.sub(f"(?<=[\\w.,:;!?]){_OBJECT}+(?=\\w)", " ", text)
            segments[language].append(parted.replace(_OBJECT, ""))
    return segments


def _text(element: ElementTree.Element) -> str:
    """Return the text without markup: a break is a space, and an image or field `_OBJECT`."""
    if _tag(element) in _CODES:
        code = f"{element.get('type', '')}:{element.text or ''}"
        is_object = _tag(element) == "ph" and not _STYLE.search(code)
        return " " if _BREAK.search(code) else _OBJECT * is_object
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _spellings(
    file: File, languages: Languages, side: int, present: Collection[str], is_told: bool
) -> list[str]:
    """Return the file's codes for a side: `de` finds `deu`, and `de-DE` if it is the only one."""
    mark, code = "ST"[side], languages[side]
    exact = [each for each in present if marked(each, languages) == mark]
    varieties = [each for each in present if marked(each, languages) == f"{mark}~"]
    found = exact + varieties if len(varieties) < 2 else exact * is_told
    require(
        bool(found),
        f"{file.name} has the languages {listed(present)}, of which "
        f"{'several are' if varieties else 'none is'} {code!r}. {ASK_FOR_COLUMNS}.",
    )
    return found
