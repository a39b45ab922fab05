"""Which split a file's path or a table's column states."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from mtgym.data.language_names import words
from mtgym.data.lines import File
from mtgym.data.parallel import Row
from mtgym.data.split_names import SPLIT_WORD, stated_splits
from mtgym.data.table import listed
from mtgym.errors import require

ASK_FOR_SPLITS = "Give each file after --train, --dev or --test"

_WHOLE = re.compile(rf"{SPLIT_WORD}([_.]\d+)*(\.zip)?")
_COLUMN = re.compile(rf"(\w+[_.])?(split|partition)s?(_name)?|set|(is_|in_)?{SPLIT_WORD}")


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
    stated = stated_splits(own) or stated_splits("/".join(filter(_WHOLE.fullmatch, folders)))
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
        distinct, is_named = set(values), _COLUMN.fullmatch(words(name))
        if not is_named and len(distinct) > max(len(rows) / 2, 3):
            continue
        texts = {value: words(str(value)) for value in distinct}
        stated = {value: stated_splits(text) for value, text in texts.items()}
        if is_named or all(stated.values()) or any(map(_WHOLE.fullmatch, texts.values())):
            unclear = sorted(str(value) for value in distinct if len(stated[value]) != 1)
            require(
                not unclear,
                f"{file.name}: the column {name!r} seems to state the splits, but holds "
                f"{listed(unclear)}. Write train, dev or test there or, to pass over the column, "
                "give the file after --train, --dev or --test.",
            )
            found.add(tuple(min(stated[value]) for value in values))
    require(len(found) < 2, f"{file.name}: two columns state different splits. {ASK_FOR_SPLITS}.")
    return list(min(found, default=()))
