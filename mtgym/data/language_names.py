"""Finding a pair's languages in headings and file names, by any of their codes and names."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import filterfalse
from locale import locale_alias
from pathlib import Path, PurePath
from typing import Any

from babel import Locale, localedata
from babel.core import get_global

from mtgym.data.corpus import Languages

OWN_DIRECTION = re.compile(r"S~?_(?:to_|2_)?T~?|T~?_(?:to_|2_)?S~?")
"""The pair's languages in a row, in what `marked` returns."""

_Tag = tuple[str, str, str]
"""A language, its script and its region. The last two may be empty."""
_COMMON_NAMES = {"bengali": "bn", "farsi": "fa", "mandarin": "zh", "bahasa_indonesia": "id"}
_ORDINARY_WORDS = ("src", "to", "my")  # also Sardinian, Tongan and Burmese
_LONGEST_NAME = 4  # words
_ANY_DIRECTION = re.compile(r"[STX]~?_(?:to_|2_)?[STX]~?")


def words(name: str) -> str:
    """Return a name without capitals and accents, with `_` between words and numbers. Dots stay."""
    bare = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", name)))
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", bare).lower()
    return ".".join("_".join(re.findall(r"[^\W\d_]+|\d+", part)) for part in parted.split("."))


@lru_cache(4096)
def marked(name: str, languages: Languages) -> str:
    """Return `words(name)` with S for the source's language, T for the target's and X for others.

    A `~` follows where only the name or only the pair has a script or a region. For `de-en`,
    `train.deu-eng.en-US` gives `train.S_T.T~`.
    """
    parts = [part.split("_") for part in words(name).split(".")]
    for part in parts:
        for start, _ in enumerate(part):  # the list shrinks as runs of words become marks
            for end in range(min(start + _LONGEST_NAME, len(part)), start, -1):
                if mark := _mark(part[start:end], languages):
                    part[start:end] = [mark]
                    break
    return ".".join(map("_".join, parts))


def direction(path: PurePath, languages: Languages) -> str:
    """Return `ST`, `TS` or another two marks, if the file or a near folder names a direction."""
    are_known = languages[0] not in ("source", "src")  # such a pair stands for any languages
    for name in Path(path).absolute().parts[:-5:-1]:
        for part in marked(name, languages).split("."):
            # Many short words are codes, so another language counts only in a pair by itself.
            if match := OWN_DIRECTION.search(part) or (
                are_known and _ANY_DIRECTION.fullmatch(part)
            ):
                return re.sub("[^STX]", "", match[0])
    return ""


def _mark(run: list[str], languages: Languages) -> str:
    own = [_tag(words(code).split("_"), languages) for code in languages]
    name, tag = "_".join(run), _tag(run, languages)
    for mark, code, other in zip("ST", languages, languages[::-1], strict=True):
        if name == words(code):
            return mark
        if name == code + other:
            return "S_T" if mark == "S" else "T_S"
    if tag is None:
        return ""
    if tag in own:
        return "ST"[own.index(tag)]
    if tag[2] and run[-1] != tag[0] and (last := _tag(run[-1:], languages)):
        is_pair = last[0] in (each[0] for each in own if each)
        if is_pair or name not in locale_alias:  # pt-br is a locale, but en-de is two languages
            return ""
    fitting = [
        mark
        for mark, each in zip("ST", own, strict=True)
        if each and all(a == b or not (a and b) for a, b in zip(tag, each, strict=True))
    ]
    return f"{fitting[0]}~" if len(fitting) == 1 else "X"


def _tag(run: list[str], languages: Languages) -> _Tag | None:
    codes, scripts, regions = _names(languages)
    if code := codes.get("_".join(run)):
        run = [*code.lower().split("_")]
    elif code := codes.get(run[0]):
        run = [code.partition("_")[0], *run[1:]]
    else:
        return None
    script = scripts[run.pop(1)] if run[1:] and run[1] in scripts else ""
    region = regions.get("_".join(run[1:]))
    if region is None:
        return None
    implied = get_global("likely_subtags").get(f"{run[0]}_{region}", "_")  # zh_TW is zh_Hant_TW
    return run[0], script or implied.split("_")[1], region


@cache
def _names(languages: Languages) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """The codes of languages, scripts and regions, by their other codes and names in the CLDR."""
    english: Any = Locale("en")
    aliases = get_global("language_aliases")
    own = {name: aliases.get(name, name) for name in (code.split("_")[0] for code in languages)}
    codes = {code: code for code in english.languages if len(code) == 2}
    codes |= {alias: code for alias, code in aliases.items() if alias.isalpha()}
    for locale in map(Locale.parse, filter(localedata.exists, own.values())):  # Deutsch, Englisch
        codes |= {words(locale.languages.get(code, code)): code for code in own.values()}
    codes |= {words(name): aliases.get(code, code) for code, name in english.languages.items()}
    scripts, regions = (
        {words(name): code for code in names for name in (names[code], code)}
        for names in (english.scripts, english.territories)
    )
    known = {n: code for n, code in (codes | _COMMON_NAMES).items() if n not in _ORDINARY_WORDS}
    return known | own, scripts, regions | {"": "", "xx": "", "uk": "GB"}  # mBART writes en_XX
