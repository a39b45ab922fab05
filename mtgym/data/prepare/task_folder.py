"""Cleaning pairs, cutting them into splits and writing a task folder."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtgym.data.corpus import Corpus, Languages, Pair
from mtgym.data.cutting import cut, plain
from mtgym.data.lines import MAX_LINE_BYTES
from mtgym.data.prepare.choice import Wanted
from mtgym.data.prepare.inputs import Found
from mtgym.data.prepare.reading import read_pairs
from mtgym.errors import require, warn
from mtgym.files import filling

_DEFAULT_SIZES = {"test": 2000, "dev": 1000}
_NAMED_SPLITS = {
    "train": re.compile(r"(?<![a-z])train(ing)?(?![a-z])"),
    "test": re.compile(r"(?<![a-z])(news|dev)?te?st(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])((news)?dev|val|valid|validation)(?![a-z])"),
}
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")


def prepare(
    paths: Sequence[Path], wanted: Wanted, out: Path, sizes: dict[str, int | None], seed: int
) -> list[str]:
    """Write the task folder `out`, and return the lines of a report.

    Args:
        sizes: The pairs to cut for `test` and `dev`. None is a tenth, up to 2,000 and 1,000.
    """
    with filling(out, last="train.jsonl") as scratch:
        found, skipped = read_pairs(paths, wanted)
        counts: Counter[str] = Counter()
        splits = _splits(found, sizes, seed, counts)
        _warn_if_apostrophes_differ(pair[1] for pairs in splits.values() for pair in pairs)
        report = [
            *(
                f"Read {len(each.pairs):,} pairs from {each.input.name}: {each.how}."
                for each in found
            ),
            *(f"Passed over {name}." for name in skipped),
            *(f"{what}: {count:,}." for what, count in counts.items() if count),
        ]
        for name in filter(splits.get, ("train", "dev", "test")):
            corpus = Corpus.from_pairs(splits[name], name)
            with (scratch / f"{name}.jsonl").open("wb") as file:
                for source, references in zip(corpus.sources, corpus.references, strict=True):
                    file.writelines(_lines(wanted.languages, source, references))
            report.append(f"{name}: {len(splits[name]):,} pairs, {len(corpus):,} sources.")
    source, reference = splits["train"][0]
    return [*report, f"The first pair of train: {source[:80]!r} -> {reference[:80]!r}"]


def _splits(
    found: list[Found], sizes: dict[str, int | None], seed: int, counts: Counter[str]
) -> dict[str, list[Pair]]:
    """Files named for dev or test stay those splits. What is missing is cut from the rest."""
    names = [_named_split(each) for each in found]
    if "train" not in names:  # a lone test.csv is a corpus like any other
        names = ["train"] * len(found)
    splits: dict[str, list[Pair]] = {}
    held_out: set[str] = set()
    for name in filter(names.__contains__, ("test", "dev", "train")):
        files = [each for each, split in zip(found, names, strict=True) if split == name]
        pairs = list(_cleaned((pair for each in files for pair in each.pairs), counts))
        distinct = dict.fromkeys(pairs)
        splits[name] = [p for p in distinct if not held_out or held_out.isdisjoint(map(plain, p))]
        counts["Duplicates removed"] += len(pairs) - len(distinct)
        linked = len(distinct) - len(splits[name])
        counts[f"Removed from {name} for sharing a sentence with a held-out split"] = linked
        if name != "train":
            require(
                sizes[name] is None, f"{files[0].input.name} is {name}, so leave --{name}-size out."
            )
            held_out.update(plain(text) for pair in splits[name] for text in pair)
            counts[f"Kept as {name}, since the file's name says so"] = len(splits[name])
    total = len(splits["train"])
    require(total > 0, "No pair is left for train. Each has a blank side, or is held out.")
    wanted = {
        name: min(_DEFAULT_SIZES[name], max(total // 10, 1)) if size is None else size
        for name, size in sizes.items()
        if name not in splits
    }
    asked = sum(size for size in sizes.values() if size)
    require(asked < total, f"There are {total:,} distinct pairs, too few to hold out {asked:,}.")
    splits |= cut(splits["train"], wanted, seed)
    for name, size in wanted.items():
        if len(splits[name]) < size / 2:
            warn(
                f"{name} has {len(splits[name]):,} pairs, not {size:,}: too few pairs share no "
                "sentence with the rest."
            )
    return splits


def _named_split(found: Found) -> str:
    name = found.input.plain_name.name
    return next((split for split, word in _NAMED_SPLITS.items() if word.search(name)), "train")


def _cleaned(pairs: Iterable[Pair], counts: Counter[str]) -> Iterator[Pair]:
    for pair in pairs:
        spaced = [" ".join(text.split()) for text in pair]
        source, reference = composed = [unicodedata.normalize("NFC", text) for text in spaced]
        if not (source and reference):
            counts["Removed for a blank side"] += 1
        elif len(json.dumps(composed, ensure_ascii=False).encode()) > MAX_LINE_BYTES - 200:
            counts[f"Removed for passing the limit of {MAX_LINE_BYTES:,} bytes"] += 1
        else:
            counts["Pairs whose line breaks, tabs or spaces were tidied"] += spaced != list(pair)
            counts["Pairs put into Unicode NFC"] += composed != spaced
            yield source, reference


def _warn_if_apostrophes_differ(references: Iterable[str]) -> None:
    found = Counter(mark for text in references for mark in set(_APOSTROPHE.findall(text)))
    if len(found) > 1:
        curly, straight = found["’"], found["'"]
        warn(
            f"{curly:,} references have a curly apostrophe (’) and {straight:,} a straight one. "
            "Both are kept, and scores count them as different words."
        )


def _lines(languages: Languages, source: str, references: Sequence[str]) -> Iterator[bytes]:
    """One line, unless a source has more references than a line can hold."""
    target = references[0] if len(references) == 1 else references
    record = {"translation": dict(zip(languages, (source, target), strict=True))}
    line = json.dumps(record, ensure_ascii=False).encode()
    if len(line) <= MAX_LINE_BYTES or len(references) == 1:
        yield line + b"\n"
    else:
        half = len(references) // 2
        yield from _lines(languages, source, references[:half])
        yield from _lines(languages, source, references[half:])
