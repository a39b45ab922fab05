"""Which split a file's path or a table's column states.

Besides `train`, `dev` and `test` there is `eval`, for held-out text that could be dev or test.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from mtgym.data.language_names import words
from mtgym.data.lines import File
from mtgym.data.parallel import Row
from mtgym.data.table import listed
from mtgym.errors import require

ASK_FOR_SPLITS = "Give each file after --train, --dev or --test"

_WORD = re.compile(
    r"(news|newsdiscuss|general|wmt|flores)?"
    r"((?P<train>train(ing)?|trn)|(?P<test>(dev)?te?st(ing|s)?)"
    r"|(?P<dev>dev(el|elopment)?|val(id|idate|idation)?|tune|tuning)"
    r"|(?P<eval>eval(uation)?|h[eo]ld_?out|blind|unseen))"
    r"(_?(set|data|dataset|split|corpus|file)s?)?"
)
_ANYWHERE = re.compile(rf"(?<![a-z]){_WORD.pattern}(?![a-z])")
_WHOLE = re.compile(rf"{_WORD.pattern}([_.]\d+)*(\.zip)?")
_COLUMN = re.compile(r"(\w+[_.])?(split|partition)s?(_name)?|(is|in)_(train|test|dev|val)\w*")


def own_paths(files: Sequence[File]) -> dict[File, PurePath]:
    """Return each file's path below the folder that they share, whose name tells none apart."""
    paths = {file: PurePath(os.path.normpath(Path.cwd() / file.path)) for file in files}
    shared = os.path.commonpath([path.parent for path in paths.values()] or [PurePath("/")])
    return {file: path.relative_to(shared) for file, path in paths.items()}


def path_split(file: File, own_path: PurePath) -> str | None:
    """Return the split that the path states, if any."""
    # Far up in an absolute path, a folder such as ~/dev says nothing about a corpus.
    folders = map(words, file.path.parent.parts[-1 if file.path.is_absolute() else 0 :])
    own = "/".join(map(words, own_path.parts))
    stated = _stated(own) or _stated("/".join(filter(_WHOLE.fullmatch, folders)))
    require(
        len(stated) < 2,
        f"By its name, {file.name} could be {' or '.join(sorted(stated))}. {ASK_FOR_SPLITS}.",
    )
    return min(stated, default=None)


def column_splits(file: File, rows: Sequence[Row]) -> list[str]:
    """Return each row's split, or nothing if no column states them."""
    found = set()
    for name in dict.fromkeys(name for row in rows for name in row.others):
        values = [row.others.get(name) for row in rows]
        if not all(isinstance(value, str | int | float | None) for value in values):
            continue
        distinct = set(values)
        if not _COLUMN.fullmatch(words(name)) and len(distinct) > max(len(rows) / 2, 3):
            continue
        named = {v: _stated(text) for v in distinct if _WHOLE.fullmatch(text := words(str(v)))}
        if named or _COLUMN.fullmatch(words(name)):
            unclear = sorted(str(v or "") for v in distinct if len(named.get(v, ())) != 1)
            require(
                not unclear,
                f"{file.name}: the column {name!r} seems to state the splits, but holds "
                f"{listed(unclear)}. Write train, dev or test there or, to pass over the column, "
                "give the file after --train, --dev or --test.",
            )
            found.add(tuple(min(named[value]) for value in values))
    require(len(found) < 2, f"{file.name}: two columns state different splits. {ASK_FOR_SPLITS}.")
    return list(min(found, default=()))


def _stated(text: str) -> set[str]:
    found = {
        key for match in _ANYWHERE.finditer(text) for key, word in match.groupdict().items() if word
    }
    return found if found.isdisjoint(("dev", "test")) else found - {"eval"}
