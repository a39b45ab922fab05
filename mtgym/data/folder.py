"""Finding and reading the splits in a user's folder."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mtgym.data.corpus import Corpus
from mtgym.data.lines import present_references, read_lines, read_references, warn_if_decomposed
from mtgym.errors import MtgymError, require, warn

Languages = tuple[str, str]
Reader = Callable[[], Corpus]

_FILE_NAME = re.compile(r"(?P<split>[^.].*?)\.(?P<kind>[a-z][^.]*)(\.(?P<number>\d+))?(\.gz)?")
_SOURCE_HEADING = "source|src"
_REFERENCE_HEADING = "target|tgt|trg|reference|ref|translation"
_LANGUAGE = "[a-z]{2}|[a-z]+(ish|ese|ian)|arabic|czech|deutsch|dutch|french|german|hindi|korean"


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
            for kind, read in (("tsv", _read_tsv), ("jsonl", _read_jsonl))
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


def _read_tsv(path: Path, languages: Languages | None) -> Corpus:
    lines = read_lines(path)
    warn_if_decomposed(str(path), lines)
    rows = [(number, line.split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
    quoted = [n for n, cells in rows if any(re.fullmatch(r'".*"".*"', cell) for cell in cells)]
    if rows and _is_header(path, rows[0][1], languages):
        require(
            not rows[0][1][0].startswith('"'),
            f"{path}: its cells are quoted, but TSV is read without quoting. Save it without.",
        )
        del rows[0]
    for number, cells in rows:
        if len(cells) < 2:
            raise MtgymError(
                f"{path}, line {number}: no tab. Expected the source, a tab, then the reference."
            )
    if quoted:
        warn(
            f"{path}, line {quoted[0]}: a cell looks quoted by a spreadsheet. TSV is read "
            "without quoting, so its quotation marks count as text."
        )
    return Corpus(
        [cells[0] for _, cells in rows],
        [present_references(cells[1:]) for _, cells in rows],
        str(path),
    )


def _is_header(path: Path, cells: list[str], languages: Languages | None) -> bool:
    """A header that names other columns than a source and then references is refused."""
    headings = [cell.strip().strip('"').lower() for cell in cells]
    while headings and not headings[-1]:
        del headings[-1]
    source, target = map(re.escape, languages) if languages else ("source", "target")
    is_source = [bool(re.fullmatch(f"{source}|{_SOURCE_HEADING}", each)) for each in headings]
    is_reference = [
        bool(re.fullmatch(rf"({target}|{_REFERENCE_HEADING})[ _.]?\d*", each)) for each in headings
    ]
    if any(is_source) and any(is_reference):
        require(
            is_source[0] and all(is_reference[1:]),
            f"{path}: the header names the columns {', '.join(map(repr, headings))}. The first "
            "column must be the source, and every other a reference.",
        )
        return True
    if len(headings) > 1 and all(re.fullmatch(_LANGUAGE, each) for each in headings[:2]):
        warn(
            f"{path}: the first row is read as a sentence pair. If it is a header, remove it, "
            "or write the two codes of --pair in it."
        )
    return False


def _read_jsonl(path: Path, languages: Languages | None) -> Corpus:
    if languages is None:
        raise MtgymError(f"{path} needs the direction, as in --pair de-en.")
    lines = read_lines(path)
    warn_if_decomposed(str(path), lines)
    sources, references = [], []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            texts = {key.lower(): text for key, text in json.loads(line)["translation"].items()}
            source, target = (texts[language] for language in languages)
            targets = target if isinstance(target, list) else [target]
            "".join([source, *targets]).encode()  # refuses non-strings and lone surrogates
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            expected = json.dumps({"translation": dict.fromkeys(languages, "text")})
            raise MtgymError(f"{path}, line {number}: expected JSON like {expected}") from None
        sources.append(source)
        references.append(present_references(targets))
    return Corpus(sources, references, str(path))
