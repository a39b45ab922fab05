"""Reading a translation memory in TMX."""

from collections import defaultdict
from collections.abc import Collection
from itertools import product
from xml.etree import ElementTree

from mtgym.data.languages import language_code
from mtgym.data.prepare.choice import ASK_FOR_COLUMNS, Wanted, listed
from mtgym.data.prepare.inputs import Found, Input
from mtgym.errors import MtgymError, require

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING = ("bpt", "ept", "it", "ph", "ut")  # they hold the original file's markup


def read_tmx(file: Input, wanted: Wanted) -> Found:
    units = []
    with file.open() as stream:
        try:
            for _, element in ElementTree.iterparse(stream):
                if _tag(element) == "tu":
                    units.append(_segments(element))
                    element.clear()
        except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
            raise MtgymError(f"Cannot read {file.name} as TMX: {error}") from None
    present = dict.fromkeys(language for unit in units for language in unit)
    source, target = (
        _variety(file.name, language_code(code), present)
        for code in wanted.columns or wanted.languages
    )
    require(source != target, f"{file.name} has only {source!r} for both. {ASK_FOR_COLUMNS}.")
    pairs = [
        pair for unit in units for pair in product(unit.get(source, [""]), unit.get(target, [""]))
    ]
    return Found(file, f"sources from {source!r}, references from {target!r}", pairs)


def _segments(unit: ElementTree.Element) -> dict[str, list[str]]:
    segments: dict[str, list[str]] = defaultdict(list)
    for variant in unit.findall("{*}tuv"):
        language = language_code(variant.get(_LANG) or variant.get("lang") or "")
        segments[language] += map(_text, variant.findall("{*}seg"))
    return segments


def _text(element: ElementTree.Element) -> str:
    inner = (
        ("" if _tag(child) in _FORMATTING else _text(child)) + (child.tail or "")
        for child in element
    )
    return (element.text or "") + "".join(inner)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _variety(name: str, code: str, present: Collection[str]) -> str:
    """`de` finds `de-DE`, where the file has no other German."""
    found = [code] if code in present else [each for each in present if each.startswith(f"{code}_")]
    require(
        len(found) == 1,
        f"{name} has the languages {listed(list(present))}, of which "
        f"{'several are' if found else 'none is'} {code!r}. {ASK_FOR_COLUMNS}.",
    )
    return found[0]
