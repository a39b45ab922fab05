"""The small language in which rewards, shapings, metrics and decodings are written.

sum  = ["-"] term {("+" | "-") term}
term = [NUMBER "*"] (FILE.py:NAME | NAME ["(" arguments ")"] | "(" sum ")")

The arguments are at most one sum or value, and then `option=value` pairs, with commas between.
"""

import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from mtgym.errors import MtgymError, blaming, require, unknown_name

_WEIGHT = r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*"
_FILE = r"""'([^']+)'|"([^"]+)"|([^\s()*,+='"]+\.py\b(?::\w+)?)"""
_NAME = r"[^\W\d]\w*(?:-\w+)*"
_OPTION = r"([\w-]+)\s*=\s*([^\s(),]+)"
_VALUE = r"[^\s(),*=]+(?=\s*[,)])"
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
    argument: str = ""
    """What stands before the options, as written. It may be a value, such as a model's name."""

    def require_no_arguments(self) -> None:
        require(not self.inner and not self.options, f"{self.name} takes no arguments.")

    def __str__(self) -> str:
        """Its spelling without the weight, whatever the spaces and the order of the options."""
        if self.file:
            return self.file if re.fullmatch(_FILE, self.file) else f"'{self.file}'"
        return spell(self.name, self.argument, **dict(sorted(self.options.items())))


def parse(text: str, kind: str, names: Collection[str]) -> list[Term]:
    """The terms of a sum. Knowing the names settles whether `-` and `+` belong to one."""
    file, _, attribute = text.rpartition(":")
    with suppress(OSError, RuntimeError):  # a long sum is too long for a file name
        if file.endswith(".py") and attribute.isidentifier() and Path(file).expanduser().is_file():
            return [Term(1.0, attribute, file=text)]  # alone, any path does without quotes
    require(text.count("(") <= _MOST_BRACKETS, f"The {kind} has too many brackets.")
    parser = _Parser(text, kind, names)
    terms = parser.sum()
    parser.expect(r"\Z", "+, - or the end")
    return terms


def only_term(terms: list[Term], text: str, kind: str) -> Term:
    require(
        len(terms) == 1 and terms[0].weight == 1,
        f"A {kind} is one name or FILE.py:NAME, with no sum or weight. Got {text!r}.",
    )
    return terms[0]


def spell(name: str, argument: str = "", /, **options: object) -> str:
    """`name(argument, option=value)`, without the options that are None."""
    written = [argument] if argument else []
    for option, value in options.items():
        if value is not None:
            text = str(value).removesuffix(".0") if isinstance(value, float) else value
            written.append(f"{option}={text}")
    return f"{name}({', '.join(written)})" if written else name


def create(term: Term, factory: Callable[..., Any], defaults: Mapping[str, Any]) -> Any:
    """Call `factory` as the term asks, with those `defaults` that it has options for.

    Options are its keyword-only parameters. A positional-only one takes the term's argument.
    """
    values = []
    for name, kind in _types(factory, inspect.Parameter.POSITIONAL_ONLY).items():
        require(bool(term.inner), f"{term.name} needs a {name}, as in {term.name}({name.upper()}).")
        values.append(_convert(f"The {name} of {term.name}", term.argument, kind))
    require(
        bool(values) or not term.inner, f"{term.name} takes only options, written OPTION=VALUE."
    )
    known = _types(factory, inspect.Parameter.KEYWORD_ONLY)
    options = {name: value for name, value in defaults.items() if name in known}
    with blaming(f"Cannot create {getattr(factory, '__name__', term.name)}()"):
        return factory(*values, **options | typed_options(term, factory))


def _types(function: Callable[..., Any], kind: Any) -> dict[str, Any]:
    """The type of each parameter of this kind: its annotation's, else its default's, else str."""
    types = {}
    for name, each in inspect.signature(function).parameters.items():
        if each.kind is kind:
            annotated, *_ = get_args(each.annotation) or [each.annotation]  # of `float | None`
            candidates = (annotated, type(each.default), str)
            types[name] = next(one for one in candidates if one in (str, bool, int, float))
    return types


def typed_options(term: Term, function: Callable[..., Any]) -> dict[str, Any]:
    """The term's options, as the types of the function's keyword-only parameters."""
    types = _types(function, inspect.Parameter.KEYWORD_ONLY)
    require(bool(types) or not term.options, f"{term.name} takes no options.")
    for option in term.options:
        if option not in types:
            raise unknown_name(f"option of {term.name}:", option, types)
    return {option: _convert(option, text, types[option]) for option, text in term.options.items()}


def _convert(option: str, text: str, kind: type) -> Any:
    if kind is str:
        return text.strip("'\"")
    if kind is bool:
        require(text.lower() in ("true", "false"), f"{option} must be true or false, got {text}.")
        return text.lower() == "true"
    with suppress(ValueError, OverflowError):
        if math.isfinite(value := kind(text)):
            return value
    raise MtgymError(f"{option} must be a {'whole ' * (kind is int)}number, got {text}.")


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
        arguments = self._arguments() if self._take(r"\(") else ()
        return Term(weight, self._since(start), name[0], "", *arguments)

    def _arguments(self) -> tuple[list[Term], dict[str, str], str]:
        inner: list[Term] = []
        argument = ""
        options: dict[str, str] = {}
        while not self._take(r"\)"):
            if inner or options:
                self.expect(",", "a comma or )")
                option = self.expect(_OPTION, "OPTION=VALUE")
            elif first := self._take(_OPTION):
                option = first
            else:
                start = self._at
                inner = self._sum_or_value()
                argument = self._text[start : self._at].strip()
                continue
            name = option[1].replace("-", "_")
            require(name not in options, f"The option {name} is given twice.")
            options[name] = option[2]
        return inner, options, argument

    def _sum_or_value(self) -> list[Term]:
        """Read a sum, or else a value such as 5 or org/model as a single term of that name."""
        start = self._at
        value, end = self._take(_VALUE), self._at
        self._at = start
        if value is None:
            return self.sum()
        with suppress(MtgymError):
            terms = self.sum()
            if self._at >= end:
                return terms
        self._at = end
        return [Term(1.0, value[0], value[0])]

    def _take(self, pattern: str) -> re.Match[str] | None:
        self._at = len(self._text) - len(self._text[self._at :].lstrip())
        found = re.compile(pattern).match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _since(self, start: int) -> str:
        return "".join(self._text[start : self._at].split())
