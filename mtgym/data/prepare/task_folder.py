"""Cleaning pairs, cutting them into splits and writing a task folder."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtgym.data.columns import called
from mtgym.data.corpus import Languages, Pair
from mtgym.data.cutting import cut, plain
from mtgym.data.lines import MAX_LINE_BYTES
from mtgym.data.parallel import Row
from mtgym.data.prepare.reading import Inputs, read_splits
from mtgym.data.table import MISSING, listed
from mtgym.errors import require, warn
from mtgym.files import filling

_Pairs = dict[Pair, dict[str, None]]
"""Distinct pairs, each with the distinct values of its kept columns, as JSON."""

_DEFAULT_SIZES = {"test": 2000, "dev": 1000}
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_NO_VALUE = ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null")


def prepare(
    inputs: Inputs, out: Path, sizes: dict[str, int | None], seed: int, keep: Sequence[str] = ()
) -> list[str]:
    """Write the task folder `out`, and return the lines of a report.

    Args:
        sizes: The pairs to cut for `test` and `dev`. None is a tenth, up to 2,000 and 1,000.
        keep: The further columns to write beside each source.
    """
    with filling(out, last="train.jsonl") as scratch:
        report: list[str] = []
        counts: Counter[str] = Counter()
        stated = read_splits(inputs, report)
        kept = _kept_columns(keep, stated.values())
        cleaned = {name: _cleaned(rows, kept, counts) for name, rows in stated.items()}
        splits = _with_held_out(cleaned, sizes, seed, counts)
        _warn_if_apostrophes_differ(pair[1] for pairs in splits.values() for pair in pairs)
        report += [f"{what}: {count:,}." for what, count in counts.items() if count]
        names = list(filter(splits.get, ("train", "dev", "test")))
        for name in names:
            groups = defaultdict(list)
            for (source, reference), values in splits[name].items():
                for columns in values:
                    groups[source, columns].append(reference)
            with (scratch / f"{name}.jsonl").open("wb") as file:
                for (source, columns), references in groups.items():
                    file.writelines(_lines(inputs.languages, source, references, columns))
            report.append(f"{name}: {len(splits[name]):,} pairs, {len(groups):,} sources.")
    source, reference = next(iter(splits[names[0]]))
    return [*report, f"The first pair of {names[0]}: {source[:80]!r} -> {reference[:80]!r}"]


def _kept_columns(keep: Sequence[str], splits: Iterable[list[Row]]) -> dict[str, list[str]]:
    """How the files spell each column to keep."""
    present = list({name: 0 for rows in splits for row in rows for name in row.others})
    kept = {name: called(name, present) for name in keep}
    for name, spellings in kept.items():
        require(name != "translation", "--keep translation: a task has its sentences there.")
        require(bool(spellings), f"--keep {name}: the further columns are {listed(present)}.")
    return kept


def _with_held_out(
    splits: dict[str, _Pairs], sizes: dict[str, int | None], seed: int, counts: Counter[str]
) -> dict[str, _Pairs]:
    """Remove held-out sentences from train, and cut from it a dev or test that is missing."""
    held_out: set[str] = set()
    for name in filter(splits.__contains__, ("test", "dev", "train")):
        pairs = splits[name]
        if held_out:
            splits[name] = {p: pairs[p] for p in pairs if held_out.isdisjoint(map(plain, p))}
        linked = len(pairs) - len(splits[name])
        counts[f"Removed from {name} for sharing a sentence with a held-out split"] = linked
        require(
            bool(splits[name]),
            f"No pair is left for {name}. Each has a blank side, or is in a held-out split.",
        )
        if name != "train":
            require(
                sizes[name] is None,
                f"The input states {name}. Leave --{name}-size out, or give it after --train.",
            )
            held_out.update(plain(text) for pair in splits[name] for text in pair)
            counts[f"Kept as {name}, as the input states"] = len(splits[name])
    if "train" not in splits:
        warn("The task has no train split. To cut one from a file, give the file after --train.")
        return splits
    train = splits["train"]
    wanted = {
        name: min(_DEFAULT_SIZES[name], max(len(train) // 10, 1)) if size is None else size
        for name, size in sizes.items()
        if name not in splits
    }
    asked, total = sum(size for size in sizes.values() if size), len(train)
    require(asked < total, f"There are {total:,} distinct pairs, too few to hold out {asked:,}.")
    for name, part in cut(list(train), wanted, seed).items():
        splits[name] = {pair: train[pair] for pair in part}
        if len(part) < wanted.get(name, 0) / 2:
            warn(
                f"{name} has {len(part):,} pairs, not {wanted[name]:,}: too few pairs share no "
                "sentence with the rest."
            )
    return splits


def _cleaned(rows: list[Row], kept: dict[str, list[str]], counts: Counter[str]) -> _Pairs:
    pairs: _Pairs = defaultdict(dict)
    for row in rows:
        values = {
            name: next((row.others[each] for each in spellings if each in row.others), None)
            for name, spellings in kept.items()
        }
        columns = json.dumps(values, default=str)
        for pair in ([row.source, reference] for reference in row.references):
            spaced = [" ".join(text.split()) for text in pair]
            source, reference = composed = [unicodedata.normalize("NFC", text) for text in spaced]
            size = len(json.dumps(composed, ensure_ascii=False).encode()) + len(columns) - len("{}")
            if _is_missing(source, reference) or _is_missing(reference, source):
                counts["Removed for a blank side"] += 1
            elif size > MAX_LINE_BYTES - 200:
                counts[f"Removed for passing the limit of {MAX_LINE_BYTES:,} bytes"] += 1
            else:
                counts["Pairs whose line breaks, tabs or spaces were tidied"] += spaced != pair
                counts["Pairs put into Unicode NFC"] += composed != spaced
                counts["Duplicates removed"] += columns in pairs[source, reference]
                pairs[source, reference][columns] = None
    return pairs


def _is_missing(text: str, partner: str) -> bool:
    """Whether a side is blank or a placeholder. `NA` or `null` is one only beside a sentence."""
    return (
        not text or bool(MISSING.fullmatch(text)) or (text in _NO_VALUE and partner.count(" ") > 1)
    )


def _warn_if_apostrophes_differ(references: Iterable[str]) -> None:
    found = Counter(mark for text in references for mark in set(_APOSTROPHE.findall(text)))
    if len(found) > 1:
        curly, straight = found["’"], found["'"]
        warn(
            f"{curly:,} references have a curly apostrophe (’) and {straight:,} a straight one. "
            "Both are kept, and scores count them as different words."
        )


def _lines(
    languages: Languages, source: str, references: list[str], columns: str
) -> Iterator[bytes]:
    """Yield a source's JSON line, or several if its references do not fit in one."""
    target = references[0] if len(references) == 1 else references
    record = {"translation": dict(zip(languages, (source, target), strict=True))}
    record |= json.loads(columns, parse_constant=lambda _: None)  # NaN is no JSON
    line = json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace")
    if len(line) <= MAX_LINE_BYTES or len(references) == 1:
        yield line + b"\n"
    else:
        half = len(references) // 2
        yield from _lines(languages, source, references[:half], columns)
        yield from _lines(languages, source, references[half:], columns)
