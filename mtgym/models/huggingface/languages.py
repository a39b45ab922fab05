"""What prompts and Marian's models call a language."""

import re

_KNOWN = {
    "ar": ("Arabic", "ara"),
    "cs": ("Czech", "ces"),
    "de": ("German", "deu"),
    "en": ("English", "eng"),
    "es": ("Spanish", "spa"),
    "fi": ("Finnish", "fin"),
    "fr": ("French", "fra"),
    "hi": ("Hindi", "hin"),
    "it": ("Italian", "ita"),
    "ja": ("Japanese", "jpn"),
    "ko": ("Korean", "kor"),
    "nl": ("Dutch", "nld"),
    "pl": ("Polish", "pol"),
    "pt": ("Portuguese", "por"),
    "ro": ("Romanian", "ron"),
    "ru": ("Russian", "rus"),
    "sv": ("Swedish", "swe"),
    "tr": ("Turkish", "tur"),
    "uk": ("Ukrainian", "ukr"),
    "zh": ("Chinese", "zho"),
}
_SHORT_CODES = {long: short for short, (_, long) in _KNOWN.items()}


def short_code(code: str) -> str:
    """`pt` for pt-BR, pt_XX and por. An unknown code only loses its region or script."""
    language = re.split("[-_]", code.lower())[0]
    return _SHORT_CODES.get(language, language)


def language_name(code: str) -> str | None:
    known = _KNOWN.get(short_code(code))
    return known[0] if known else None


def excludes(declared: str | None, code: str) -> bool:
    """Whether a Marian model's side, as in de, deu or fr+es, surely lacks this language.

    A longer code that is not known may be a group, such as mul or ROMANCE.
    """
    named = [short_code(each) for each in (declared or "").split("+")]
    return all(len(each) == 2 for each in named) and short_code(code) not in named
