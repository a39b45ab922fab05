"""The small language in which rewards and shapings are written.

sum  = ["-"] term {("+" | "-") term}
term = [NUMBER "*"] (FILE.py:NAME | NAME ["(" arguments ")"] | "(" sum ")")

The arguments are at most one sum, and then `option=value` pairs, with commas between.
"""

import inspect
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from mtgym.errors import MtgymError, require, unknown_name

_WEIGHT = r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*"
_FILE = r"""'([^']+)'|"([^"]+)"|([^\s()*,+='"]+\.py\b(?::\w+)?)"""
_NAME = r"[^\W\d]\w*(?:-\w+)*"
_OPTION = r"([\w-]+)\s*=\s*([^\s(),]+)"
_MOST_BRACKETS = 50


@dataclass(frozen=True)
class Term:
    weight: float
    label: str
    """What to call it in a log."""
    name: str = ""
    """Empty for a file, and for a sum in brackets."""
    file: str = ""
    inner: list["Term"] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)


def parse(text: str, kind: str, names: Collection[str]) -> list[Term]:
    """The terms of a sum. Knowing the names settles whether `-` and `+` belong to one."""
    file, _, attribute = text.rpartition(":")
    if file.endswith(".py") and attribute.isidentifier() and _is_file(file):
        return [Term(1.0, attribute, file=text)]  # alone, any path does without quotes
    require(text.count("(") <= _MOST_BRACKETS, f"The {kind} has too many brackets.")
    parser = _Parser(text, kind, names)
    terms = parser.sum()
    parser.expect(r"\Z", "+, - or the end")
    return terms


def typed_options(term: Term, function: Callable[..., Any]) -> dict[str, Any]:
    """The term's options, as the types of the function's keyword-only parameters."""
    types = {
        name: parameter.annotation
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    require(bool(types) or not term.options, f"{term.name} takes no options.")
    for option in term.options:
        if option not in types:
            raise unknown_name(f"option of {term.name}:", option, types)
    return {option: _convert(option, text, types[option]) for option, text in term.options.items()}


def _convert(option: str, text: str, annotation: Any) -> Any:
    kind, *_ = get_args(annotation) or [annotation]  # float, of `float | None`
    if kind is str:
        return text.strip("'\"")
    if kind is bool:
        require(text.lower() in ("true", "false"), f"{option} must be true or false, got {text}.")
        return text.lower() == "true"
    try:
        if math.isfinite(value := kind(text)):
            return value
    except (ValueError, OverflowError):
        pass
    raise MtgymError(f"{option} must be a {'whole ' * (kind is int)}number, got {text}.")


def _is_file(path: str) -> bool:
    try:
        return Path(path).expanduser().is_file()
    except (OSError, RuntimeError):  # a long sum is too long for a file name
        return False


class _Parser:
    def __init__(self, text: str, kind: str, names: Collection[str]) -> None:
        self._text, self._kind, self._at = text, kind, 0
        longest_first = sorted(names, key=len, reverse=True)
        self._known = rf"(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"

    def sum(self) -> list[Term]:
        terms = [self._term(-1.0 if self._take("-") else 1.0)]
        while sign := self._take("[-+]"):
            terms.append(self._term(-1.0 if sign[0] == "-" else 1.0))
        return terms

    def expect(self, pattern: str, wanted: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        rest = self._text[self._at :]
        raise MtgymError(
            f"Cannot read the {self._kind} {self._text!r}: expected {wanted} "
            f"at {repr(rest) if rest else 'the end'}."
        )

    def _term(self, weight: float) -> Term:
        if number := self._take(_WEIGHT):
            weight *= float(number[1])
            require(math.isfinite(weight), f"The weight {number[1]} is too large.")
        if found := self._take(_FILE):
            file = found[1] or found[2] or found[3]
            return Term(weight, file.rpartition(":")[2], file=file)
        start = self._at
        if self._take(r"\("):
            inner = self.sum()
            self.expect(r"\)", "+, - or )")
            return Term(weight, self._since(start), inner=inner)
        name = self._take(self._known) or self.expect(_NAME, "a name, WEIGHT*NAME or FILE.py:NAME")
        inner, options = self._arguments() if self._take(r"\(") else ([], {})
        return Term(weight, self._since(start), name[0], inner=inner, options=options)

    def _arguments(self) -> tuple[list[Term], dict[str, str]]:
        inner: list[Term] = []
        options: dict[str, str] = {}
        while not self._take(r"\)"):
            if inner or options:
                self.expect(",", "a comma or )")
                option = self.expect(_OPTION, "OPTION=VALUE")
            elif first := self._take(_OPTION):
                option = first
            else:
                inner = self.sum()
                continue
            name = option[1].replace("-", "_")
            require(name not in options, f"The option {name} is given twice.")
            options[name] = option[2]
        return inner, options

    def _take(self, pattern: str) -> re.Match[str] | None:
        self._at = len(self._text) - len(self._text[self._at :].lstrip())
        found = re.compile(pattern).match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _since(self, start: int) -> str:
        return "".join(self._text[start : self._at].split())
