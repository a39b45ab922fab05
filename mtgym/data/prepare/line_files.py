"""Pairing files of one sentence a line by their names, and reading them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from mtgym.data.columns import SOURCE_WORDS, TARGET_WORDS
from mtgym.data.corpus import Languages
from mtgym.data.language_names import OWN_DIRECTION, direction, marked
from mtgym.data.lines import File, require_same_length
from mtgym.data.parallel import Row
from mtgym.data.table import listed
from mtgym.errors import require

ASK_FOR_SIDES = "Say which is which with --source FILE --target FILE"

_ROLE = re.compile(rf"(?<![a-z])(?:({'|'.join(SOURCE_WORDS)})|{'|'.join(TARGET_WORDS)})(?![a-z])")
_SETS_APART = re.compile(r"[STX]+|\d+|\b(?:hyp|pred|out|sys)")  # directions, years, systems
_MARKUP = (".sgm", ".sgml", ".xml", ".html", ".xlf", ".xliff", ".po", ".srt", ".docx", ".pdf")
_BINARY = (".tar", ".tgz", ".7z", ".rar", ".arrow", ".pkl")


def side_of(file: File, own_path: PurePath, languages: Languages) -> tuple[str, str]:
    """Return the mark of the language that a path states, or "", and the path's other words."""
    names = [OWN_DIRECTION.sub("", marked(name, languages), count=1) for name in own_path.parts]
    text, stated = "/".join(names), direction(file.path, languages)
    rest = " ".join([stated, *re.findall(r"[^\W_STX]+", _ROLE.sub("", text.removesuffix(".txt")))])
    if marks := re.findall("[ST]" if stated else "[STX]", names[-1]) or re.findall("[ST]", text):
        return marks[-1], rest
    roles = {(stated or "ST")[not source] for source in _ROLE.findall(text)}
    return roles.pop() if len(roles) == 1 else "", rest


def paired(paths: Mapping[File, PurePath], languages: Languages) -> list[list[File]]:
    """Return each source file with its references."""
    sides = {file: side_of(file, path, languages) for file, path in paths.items()}
    for file, (side, _) in sides.items():
        require(
            file.ending not in _MARKUP + _BINARY,
            f"{file.name}: mtgym does not read {file.ending} files. Unpack or convert it to CSV, "
            "JSON Lines, TMX or files of one sentence a line.",
        )
        require(
            side != "X",
            f"{file.name} is named for neither {' nor '.join(languages)}. {ASK_FOR_SIDES}.",
        )
    if len(sides) == 2:  # two files need not be namesakes
        sides = {
            file: (s, " ".join(_SETS_APART.findall(rest))) for file, (s, rest) in sides.items()
        }
    sets: dict[str, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    sources = {rest for side, rest in sides.values() if side == "S"}
    for file, (side, rest) in sides.items():
        is_further = side == "T" and rest not in sources  # as in NAME.en.1
        sets[re.sub(r"(^| )\d$", "", rest) if is_further else rest][side].append(file)
    for files in sets.values():
        require(
            files.keys() == {"S", "T"} and len(files["S"]) == 1,
            f"The names do not tell the language and the partner of "
            f"{listed(str(paths[file]) for each in files.values() for file in each)}. Line files "
            f"come in twos, such as NAME.{' and NAME.'.join(languages)}. {ASK_FOR_SIDES}.",
        )
    return [files["S"] + files["T"] for files in sets.values()]


def read_line_files(files: Sequence[File]) -> tuple[str, list[Row]]:
    """Read a source file and its references, ignoring blank lines at the end of any."""
    texts = [(file.name, list(file.lines())) for file in files]
    for name, lines in texts:
        filled = [line for line in lines if line.strip()]
        require(
            not filled or not all("\t" in line.strip() for line in filled),
            f"Every line of {name} holds a tab, as in a table. If it is one, name it NAME.tsv.",
        )
        shortest = min(texts, key=lambda text: len(text[1]))
        if any(map(str.strip, lines[len(shortest[1]) :])):
            require_same_length(shortest, (name, lines))
    rows = zip(*(lines for _, lines in texts), strict=False)
    how = f"sources, with references from {' and '.join(file.name for file in files[1:])}"
    return how, [Row(source, references, {}) for source, *references in rows]
