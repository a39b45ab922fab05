"""Finding and reading the splits in a user's folder."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mtgym.data.corpus import Corpus, Languages
from mtgym.data.lines import present_references, read_lines, read_references, warn_if_decomposed
from mtgym.data.tsv import read_tsv
from mtgym.errors import MtgymError

Reader = Callable[[], Corpus]

_FILE_NAME = re.compile(r"(?P<split>[^.].*?)\.(?P<kind>[a-z][^.]*)(\.(?P<number>\d+))?(\.gz)?")


def parse_pair(pair: str) -> Languages:
    languages = pair.lower().split("-")
    if len(languages) != 2 or not all(languages) or languages[0] == languages[1]:
        raise MtgymError(f"A pair names two languages, as in 'de-en'. Got {pair!r}.")
    return languages[0], languages[1]


def find_splits(folder: Path, pair: str | None) -> dict[str, Reader]:
    """A reader for each split. File names match in any letter case."""
    languages = parse_pair(pair) if pair else None
    files: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
    for path in sorted(folder.iterdir()):
        match = _FILE_NAME.fullmatch(path.name.lower())
        if match and path.is_file() and match["kind"] in ("tsv", "jsonl", *(languages or ())):
            numbered, number = files[match["split"]][match["kind"]], int(match["number"] or -1)
            if number in numbered:
                raise MtgymError(f"{numbered[number]} and {path} hold the same split. Keep one.")
            numbered[number] = path

    splits = {}
    for split, kinds in files.items():
        readers: list[Reader] = [
            partial(read, path, languages)
            for kind, read in (("tsv", read_tsv), ("jsonl", _read_jsonl))
            for path in kinds[kind].values()
        ]
        if languages and -1 in kinds[languages[0]] and kinds[languages[1]]:
            references = [path for _, path in sorted(kinds[languages[1]].items())]
            readers.append(partial(_read_aligned, kinds[languages[0]][-1], references))
        if len(readers) > 1:
            raise MtgymError(f"{folder} holds the split {split!r} in two forms. Keep one.")
        if readers:
            splits[split] = readers[0]
    if not splits:
        source, target = languages or ("de", "en")
        hint = "" if pair else " Line-aligned files need the direction, as in --pair de-en."
        raise MtgymError(
            f"No corpus in {folder}: expected NAME.{source} with NAME.{target}, NAME.tsv or "
            f"NAME.jsonl.{hint}"
        )
    return splits


def _read_aligned(source: Path, references: list[Path]) -> Corpus:
    sources = read_lines(source)
    return Corpus(
        sources, read_references(references, aligned_with=(str(source), sources)), str(source)
    )


def _read_jsonl(path: Path, languages: Languages | None) -> Corpus:
    if languages is None:
        raise MtgymError(f"{path} needs the direction, as in --pair de-en.")
    lines = read_lines(path)
    sources, references = [], []
    unescaped = [""] * len(lines)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            texts = {key.lower(): text for key, text in json.loads(line)["translation"].items()}
            source, target = (texts[language] for language in languages)
            targets = target if isinstance(target, list) else [target]
            unescaped[number - 1] = " ".join([source, *targets])  # refuses non-strings
            unescaped[number - 1].encode()  # refuses lone surrogates
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            expected = json.dumps({"translation": dict.fromkeys(languages, "text")})
            raise MtgymError(f"{path}, line {number}: expected JSON like {expected}") from None
        sources.append(source)
        references.append(present_references(targets))
    warn_if_decomposed(str(path), unescaped)
    return Corpus(sources, references, str(path))
