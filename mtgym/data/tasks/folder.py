"""Finding and reading the splits in a user's folder."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mtgym.data.corpus import Corpus, Languages
from mtgym.data.languages import language_code, parse_pair
from mtgym.data.lines import (
    File,
    present_references,
    read_lines,
    read_references,
    warn_if_decomposed,
)
from mtgym.data.parallel import Row, read_parallel
from mtgym.data.table import Table
from mtgym.errors import MtgymError, require

Reader = Callable[[], Corpus]

CONVERSION_HINT = "`mtgym prepare FILE ... --pair PAIR --out FOLDER` makes a task of other files."

_FILE_NAME = re.compile(r"(?P<split>[^.].*?)\.(?P<kind>[a-z][^.]*)(\.(?P<number>\d+))?")

_Files = dict[str, dict[int, Path]]
"""The files of one split, by language or ending and then by the reference's number."""


def find_splits(folder: Path, pair: str | None) -> dict[str, Reader]:
    """A reader for each split. File names match in any letter case."""
    languages = parse_pair(pair) if pair else None
    splits = {}
    for split, files in _files_by_split(folder, languages).items():
        readers = _readers(files, languages)
        require(len(readers) < 2, f"{folder} holds the split {split!r} in two forms. Keep one.")
        if readers:
            splits[split] = readers[0]
        elif languages and (path := files[languages[0]].get(-1)) and _stands_alone(path, split):
            splits[split] = partial(_read_line_files, path, [])
    if not splits:
        source, target = languages or ("de", "en")
        hint = "" if pair else " Line-aligned files need the direction, as in --pair de-en."
        raise MtgymError(
            f"No corpus in {folder}: expected NAME.{source} with NAME.{target}, NAME.tsv or "
            f"NAME.jsonl.{hint} {CONVERSION_HINT}"
        )
    # The pair's own direction has the first claim to a short name.
    for split in sorted(splits, key=lambda split: _is_reversed(split, languages)):
        if (short := short_name(split, pair)) not in splits:
            splits[short] = splits.pop(split)
    return splits


def short_name(split: str, pair: str | None) -> str:
    """`train` for `train.de-en` and for `train.en-de`."""
    name, _, ending = split.rpartition(".")
    languages = parse_pair(pair) if pair else ()
    directions = ("_".join(languages), "_".join(languages[::-1]))
    return name if name and language_code(ending) in directions else split


def _is_archived(path: Path) -> bool:
    """Whether a file gives way to its unpacked copy, which people often keep beside it."""
    return path.suffix.lower() in (".xz", ".bz2")


def _files_by_split(folder: Path, languages: Languages | None) -> dict[str, _Files]:
    found: dict[str, _Files] = defaultdict(lambda: defaultdict(dict))
    for path in sorted(folder.iterdir(), key=lambda path: (_is_archived(path), path)):
        match = _FILE_NAME.fullmatch(File.at(path).path.name.lower())
        kind = language_code(match["kind"]) if match else ""
        if match and kind in ("tsv", "jsonl", *(languages or ())) and path.is_file():
            numbered, number = found[match["split"]][kind], int(match["number"] or -1)
            first = numbered.setdefault(number, path)
            require(
                first == path or _is_archived(first) != _is_archived(path),
                f"{first} and {path} hold the same split. Keep one.",
            )
    return found


def _is_reversed(split: str, languages: Languages | None) -> bool:
    return languages is not None and language_code(split).endswith(".{1}_{0}".format(*languages))


def _readers(files: _Files, languages: Languages | None) -> list[Reader]:
    readers: list[Reader] = [
        *(partial(_read_tsv, path, languages) for path in files["tsv"].values()),
        *(partial(_read_jsonl, path, languages) for path in files["jsonl"].values()),
    ]
    if languages and -1 in files[languages[0]] and files[languages[1]]:
        references = [path for _, path in sorted(files[languages[1]].items())]
        readers.append(partial(_read_line_files, files[languages[0]][-1], references))
    return readers


def _stands_alone(path: Path, split: str) -> bool:
    """Whether to read sources alone: not for a test set, nor beside a misnamed reference file."""
    namesakes = (
        each for each in path.parent.iterdir() if each.name.lower().startswith(f"{split}.")
    )
    return not split.startswith("test") and all(each == path for each in namesakes)


def _read_line_files(source: Path, targets: list[Path]) -> Corpus:
    name, sources = str(source), read_lines(source)
    if not targets:
        return Corpus(sources, [()] * len(sources), name)
    return Corpus(sources, read_references(targets, aligned_with=(name, sources)), name)


def _read_tsv(path: Path, languages: Languages | None) -> Corpus:
    _, rows = read_parallel(File.at(path), languages or ("source", "target"), is_task=True)
    return _corpus(path, rows)


def _read_jsonl(path: Path, languages: Languages | None) -> Corpus:
    if languages is None:
        raise MtgymError(f"{path} needs the direction, as in --pair de-en.")
    rows = []
    for number, record in Table(File.at(path)):
        try:
            texts = {language_code(key): text for key, text in record.pop("translation").items()}
            source, target = (texts[language] for language in languages)
            targets = target if isinstance(target, list) else [target]
            " ".join([source, *targets]).encode()  # refuses non-strings and lone surrogates
        except (ValueError, KeyError, TypeError, AttributeError):
            expected = json.dumps({"translation": dict.fromkeys(languages, "text")})
            raise MtgymError(
                f"{path}, line {number}: expected JSON like {expected}. {CONVERSION_HINT}"
            ) from None
        rows.append(Row(source, targets, record, number))
    return _corpus(path, rows)


def _corpus(path: Path, rows: list[Row]) -> Corpus:
    texts = {row.number: " ".join([row.source, *row.references]) for row in rows}
    warn_if_decomposed(str(path), (texts.get(n + 1, "") for n in range(max(texts, default=0))))
    names = dict.fromkeys(name for row in rows for name in row.others)
    return Corpus(
        [row.source for row in rows],
        [present_references(row.references) for row in rows],
        str(path),
        {name: [row.others.get(name) for row in rows] for name in names},
    )
