"""Giving each file to the reader of its form, and each row to the split that is stated for it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from zipfile import ZipFile

from mtgym.data.corpus import Languages
from mtgym.data.lines import File
from mtgym.data.parallel import Row, read_parallel
from mtgym.data.prepare.line_files import paired, read_line_files, side_of
from mtgym.data.prepare.splits import ASK_FOR_SPLITS, column_splits, own_paths, path_split
from mtgym.data.prepare.tmx import read_tmx
from mtgym.data.table import TABLE_ENDINGS, listed, refuse_spreadsheet
from mtgym.errors import require

# A pair that is too long for a task is removed later. csv takes no cell much longer than this.
_LONGEST_LINE = 130_000
_BILINGUAL = (*TABLE_ENDINGS, ".tmx")
_SHARD = re.compile(r"\d+-of-\d+.*")


@dataclass(frozen=True)
class Inputs:
    """The files to convert, and what the user says about them."""

    paths: Sequence[Path]
    """Tables, archives, and line files that their names pair."""
    languages: Languages
    columns: tuple[str, str] | None = None
    aligned: Sequence[Sequence[Path]] = ()
    """Further line files: each source with its references."""
    splits: Mapping[Path, str] = field(default_factory=dict)


def read_splits(inputs: Inputs, report: list[str]) -> dict[str, list[Row]]:
    """Return the rows of each split that is stated, and add what was read to `report`.

    A corpus that states no split is `train`, unless it is one of several that could be.
    """
    splits: dict[str, list[Row]] = defaultdict(list)
    unstated = {}
    with ExitStack() as stack:
        told = {
            file: inputs.splits.get(path)
            for path in inputs.paths
            for file in _unpacked(_on_disk(path), inputs.languages, stack, report)
        }
        aligned = [{_on_disk(p): inputs.splits.get(p) for p in paths} for paths in inputs.aligned]
        # Alone, a text file can only be a table.
        tables = [f for f in told if f.ending in _BILINGUAL or (f.ending, len(told)) == (".txt", 1)]
        line_files = [file for file in told if file not in tables]
        told |= {file: split for each in aligned for file, split in each.items()}
        paths = own_paths(list(told))
        pairs = paired({file: paths[file] for file in line_files}, inputs.languages)
        for files in (*([table] for table in tables), *pairs, *map(list, aligned)):
            how, rows = _read(files, inputs)
            report.append(f"Read {len(rows):,} rows from {files[0].name}: {how}.")
            for split, row in zip(_splits_of(files, rows, told, paths), rows, strict=True):
                splits[split].append(row)
                if not split:
                    unstated[_SHARD.sub("", files[0].name)] = str(paths[files[0]])
    require(
        len(unstated) + ("train" in splits) < 2,
        f"Nothing says which split {listed(unstated.values())} should go to. {ASK_FOR_SPLITS}. "
        "Dev and test, if not given, are cut from the files after --train.",
    )
    if "eval" in splits:
        free = [name for name in ("dev", "test") if name not in splits]
        require(
            len(free) == 1,
            f"A split called eval or holdout could be dev or test. {ASK_FOR_SPLITS}, or write dev "
            "or test in its column.",
        )
        splits[free[0]] = splits.pop("eval")
    return {split or "train": rows for split, rows in splits.items()}


def _read(files: list[File], inputs: Inputs) -> tuple[str, list[Row]]:
    if len(files) > 1:
        return read_line_files(files)
    read = read_tmx if files[0].ending == ".tmx" else read_parallel
    return read(files[0], inputs.languages, inputs.columns)


def _splits_of(
    files: list[File], rows: list[Row], told: dict[File, str | None], paths: dict[File, PurePath]
) -> list[str]:
    """Each row's split, or "". The flags decide, then a column, then the path."""
    stated = {told[file] for file in files} - {None}
    if not stated and (by_column := column_splits(files[0], rows)):
        is_mixed = len(set(by_column)) > 1
        named = None if is_mixed else path_split(files[0], paths[files[0]])
        require(
            named in (None, "train", by_column[0]),
            f"{files[0].name} is named for {named}, but its rows say {by_column[0]}. "
            f"{ASK_FOR_SPLITS}.",
        )
        return by_column
    stated = stated or {path_split(file, paths[file]) for file in files}
    require(
        len(stated) == 1,
        f"{' and '.join(file.name for file in files)} are named for different splits, so they are "
        "not translations of each other. If they are, give them after --train, --dev or --test.",
    )
    return [stated.pop() or ""] * len(rows)


def _on_disk(path: Path) -> File:
    require(not path.is_dir(), f"{path} is a folder. Name the files in it.")
    require(path.exists(), f"There is no file {path}.")
    file = File.at(path, _LONGEST_LINE)
    refuse_spreadsheet(file)
    return file


def _unpacked(file: File, languages: Languages, stack: ExitStack, report: list[str]) -> list[File]:
    """The file itself or, of a zip, its corpus without notices, ids and macOS's hidden files."""
    if file.ending != ".zip":
        return [file]
    archive = stack.enter_context(ZipFile(stack.enter_context(file.open())))
    inside = []
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if not member.is_dir() and not re.search(r"(^|/)(\.[^./]|__MACOSX/)", member.filename):
            require(not member.flag_bits & 1, f"{file.name} is encrypted. Unpack it first.")
            name = f"{file.name}/{member.filename}"
            inside.append(File(name, partial(archive.open, member), _LONGEST_LINE))
    tables = [each for each in inside if each.ending in _BILINGUAL]
    paths = own_paths([each for each in inside if each not in tables])
    used = [
        each for each in paths if side_of(each, paths[each], languages)[0] in ("S", "T")
    ] or tables
    require(
        bool(used),
        f"{file.name} holds {listed(each.path.name for each in inside)}, but no "
        f"NAME.{' with NAME.'.join(languages)} and no table. Unpack it, and name the files.",
    )
    report += [f"Passed over {each.name}." for each in inside if each not in used]
    return used
