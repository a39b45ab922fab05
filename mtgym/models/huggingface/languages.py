"""What prompts and multilingual models call a language, by Unicode's CLDR data."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from babel import Locale
from babel.core import get_global


class _Tag(NamedTuple):
    language: str
    script: str | None
    region: str | None


def _parse(code: str) -> _Tag:
    """Read `pt-BR`, `por_Latn` or mBART's `pt_XX`, whose XX is no region."""
    language, *rest = re.split("[-_]", code.lower())
    return _Tag(
        get_global("language_aliases").get(language, language).partition("_")[0],
        next((each.title() for each in rest if len(each) == 4), None),
        next((each.upper() for each in rest if len(each) in (2, 3) and each != "xx"), None),
    )


def _script(tag: _Tag) -> str | None:
    """The script that the tag states, or else the usual one in its region or language."""
    usual = get_global("likely_subtags")
    full = usual.get(f"{tag.language}_{tag.region}") or usual.get(tag.language)
    return tag.script or (_parse(full).script if full else None)


def language_name(code: str) -> str | None:
    """The name in English, such as `Portuguese (Brazil)`, or None for an unknown code."""
    tag, english = _parse(code), Locale("en")
    name = english.languages.get(tag.language)
    found = english.scripts.get(tag.script), english.territories.get(tag.region)
    details = ", ".join(filter(None, found))
    return f"{name} ({details})" if name and details else name


def own_code(code: str, known: Iterable[str]) -> str | None:
    """Return a model's code for this language and script, unless it has none or several.

    A code without a region serves every region that has none of its own.
    """
    wanted, tags = _parse(code), {each: _parse(each) for each in known}
    alike = [
        each
        for each, tag in tags.items()
        if (tag.language, _script(tag)) == (wanted.language, _script(wanted))
    ]
    for found in (
        [each for each in tags if each.lower() == code.lower()],
        [each for each in alike if tags[each].region == wanted.region],
        [each for each in alike if None in (tags[each].region, wanted.region)],
    ):
        if len(found) == 1:
            return found[0]
    return None


def excludes(declared: str | None, code: str) -> bool:
    """Whether a Marian model's side, as in de, deu or fr+es, surely lacks this language.

    A code that names no single language may be a group, such as mul or ROMANCE.
    """
    named = [_parse(each).language for each in (declared or "").split("+")]
    single = Locale("en").languages.keys() - {"mul", "und"}
    return single.issuperset(named) and _parse(code).language not in named
