"""Pairing files of one sentence a line by their names, and reading them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mtgym.data.corpus import Languages
from mtgym.data.lines import require_same_length
from mtgym.data.prepare.choice import listed
from mtgym.data.prepare.inputs import Found, Input
from mtgym.errors import MtgymError, require

_ROLES = ("source|src", "target|tgt|trg|reference|ref")
_ROLE_ENDING = re.compile(rf"({'|'.join(_ROLES)})(\.?\d+)?(\.txt)?$")


def side_of(file: Input, languages: Languages) -> tuple[str, int] | None:
    """The rest of its name, and 0 if that ends in the source's language or 1 in the target's."""
    name = str(file.plain_name).removesuffix(".txt").replace("-", "_")
    for side in sorted((0, 1), key=lambda side: -len(languages[side])):  # pt_pt before pt
        ending = f"{re.escape(languages[side])}|{_ROLES[side]}"
        if match := re.fullmatch(rf"(.*[._ /]|)(?:{ending})(?:\.?\d+)?", name):
            return match[1], side
    return None


def read_line_files(files: Sequence[Input], languages: Languages) -> Iterator[Found]:
    for source, *references in _sets(files, languages):
        by_role = all(_ROLE_ENDING.search(file.plain_name.name) for file in (source, *references))
        require(
            not (by_role and source.is_reversed(languages)),
            f"{source.name} is named for the opposite direction. End each file's name in its "
            f"language, as in NAME.{languages[0]} and NAME.{languages[1]}.",
        )
        sources = source.lines()
        pairs: list[tuple[str, str]] = []
        for reference in references:
            pairs += _aligned((source.name, sources), (reference.name, reference.lines()))
        names = " and ".join(each.name for each in references)
        is_named = any(side_of(file, languages) for file in (source, *references))
        why = "" if is_named else f" in {languages[0]}, since it was given first"
        yield Found(source, f"sources{why}, with references from {names}", pairs)


def _sets(files: Sequence[Input], languages: Languages) -> list[list[Input]]:
    """Each source file with its references. Two files that say nothing are taken in order."""
    sides = [side_of(file, languages) for file in files]
    source, target = languages
    if len(files) == 2:
        for file, side in zip(files, sides, strict=True):
            other = re.search(r"\.([a-z]{2}(?:[-_][a-z]{2,4})?)(\.txt)?$", file.plain_name.name)
            require(
                side is not None or not other,
                f"{file.name} is named for neither {source} nor {target}.",
            )
        first, second = (side[1] if side else None for side in sides)
        if first is None or first != second:
            return [list(files[::-1] if first == 1 or second == 0 else files)]
    by_name: dict[str, tuple[list[Input], list[Input]]] = defaultdict(lambda: ([], []))
    for file, side in zip(files, sides, strict=True):
        name, index = side or (file.name, 0)
        by_name[name][index].append(file)
    for sources, references in by_name.values():
        if len(sources) != 1 or not references:
            names = [file.plain_name.name for file in sources + references]
            raise MtgymError(
                f"Found no partner for {listed(names)}. "
                f"Line files come in twos, such as NAME.{source} and NAME.{target}. A table ends "
                "in .csv, .tsv, .jsonl, .json, .parquet or .tmx. Any of these may be in a .zip, or "
                "be compressed as .gz, .xz or .bz2."
            )
    return [sources + references for sources, references in by_name.values()]


def _aligned(*files: tuple[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Blank lines at the end of one file do not count as a difference in length."""
    shortest = min(len(lines) for _, lines in files)
    for name, lines in files:
        filled = [line for line in lines if line.strip()]
        require(
            not filled or not all("\t" in line.strip() for line in filled),
            f"Every line of {name} holds a tab, as in a table. If it is one, name it NAME.tsv.",
        )
    if any(line.strip() for _, lines in files for line in lines[shortest:]):
        require_same_length(*files)
    return zip(files[0][1], files[1][1], strict=False)
