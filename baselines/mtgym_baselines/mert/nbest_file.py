"""Reading a Moses n-best list: `id ||| text ||| features ||| total`, and whatever follows."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtgym import MtgymError
from mtgym.data import read_references
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.pool import Floats, Ints, Pool, fingerprint

MAX_HYPOTHESES = 2_000_000
MAX_FEATURES = 200
_LARGEST_VALUE = 1e30  # so that no square or sum overflows
_LONGEST_ID = 9

Column = tuple[str, int]
"""A label, and which of its values."""


@dataclass(frozen=True, eq=False)
class NBestFile:
    sentences: Ints
    texts: list[str]
    features: Floats
    totals: Floats
    names: list[str]
    """A name for each column of `features`, in the order in which the file first gives them."""


def read_nbest(path: str | Path, sentence_count: int) -> NBestFile:
    """Read a list, in any order, that has a line for every id below `sentence_count`."""
    texts: list[str] = []
    sentences, totals = [], []
    columns: dict[Column, int] = {}
    dense: set[Column] | None = None
    rows, places, values = array("i"), array("i"), array("d")
    for number, line in _numbered_lines(path):
        try:
            sentence, text, features, total = _parse_line(line, sentence_count)
            dense = _dense_columns(features, dense)
            places.extend([columns.setdefault(column, len(columns)) for column in features])
            if len(columns) > MAX_FEATURES:
                raise MtgymError(f"more than the limit of {MAX_FEATURES} features.")
        except MtgymError as error:
            raise MtgymError(f"{path}, line {number}: {error}") from None
        rows.extend([len(texts)] * len(features))
        values.extend(features.values())
        sentences.append(sentence)
        texts.append(text)
        totals.append(total)

    if not columns:
        raise MtgymError(f"{path} holds no hypothesis with features.")
    if missing := set(range(sentence_count)) - set(sentences):
        raise MtgymError(
            f"{path} has no hypothesis with the id {min(missing)}, for line {min(missing) + 1} "
            f"of the {sentence_count:,} references. Ids count from 0."
        )
    table = np.zeros((len(texts), len(columns)))
    table[rows, places] = values
    sizes = Counter(label for label, _ in columns)
    names = [label if label and sizes[label] == 1 else f"{label}[{i}]" for label, i in columns]
    return NBestFile(np.array(sentences), texts, table, np.array(totals), names)


def _numbered_lines(path: str | Path) -> list[tuple[int, str]]:
    """Return the lines that are not blank. Too many are refused before the slow parsing."""
    # Read as references are, so that text which is not in NFC gets the same warning.
    lines = [(number, line) for number, (line,) in enumerate(read_references([path]), 1) if line]
    if len(lines) > MAX_HYPOTHESES:
        number, _ = lines[MAX_HYPOTHESES]
        raise MtgymError(
            f"{path}, line {number}: more than the limit of {MAX_HYPOTHESES:,} hypotheses."
        )
    return lines


def _parse_line(line: str, sentence_count: int) -> tuple[int, str, dict[Column, float], float]:
    fields = [field.strip() for field in line.split("|||")]
    if len(fields) < 4:
        raise MtgymError(f"expected `id ||| text ||| features ||| total`, got {_short(line)}.")
    sentence, text, features, total = fields[:4]
    if not sentence.isdecimal() or len(sentence) > _LONGEST_ID:
        raise MtgymError(f"the id must be a whole number from 0, got {_short(sentence)}.")
    if int(sentence) >= sentence_count:
        raise MtgymError(
            f"the id {sentence} has no reference: there are {sentence_count:,}, "
            "and ids count from 0."
        )
    return int(sentence), text, _parse_features(features), _number(total, "the total")


def _parse_features(field: str) -> dict[Column, float]:
    """Labels end with `:` or `=`. Values before any label have the empty label."""
    features, label, seen = {}, "", Counter[str]()
    for token in field.split():
        if token[-1] in ":=":
            label = token[:-1]
        else:
            features[label, seen[label]] = _number(token, "a feature's value")
            seen[label] += 1
    return features


def _dense_columns(features: dict[Column, float], first: set[Column] | None) -> set[Column]:
    """Return a line's features without `_` in their name, which must be the first line's."""
    dense = {column for column in features if "_" not in column[0]}
    if first is not None and dense != first:
        label, _ = min(dense ^ first)
        here, there = (sum(name == label for name, _ in each) for each in (dense, first))
        raise MtgymError(
            f"the label {_short(label)} has {here} values, but {there} on the first line."
        )
    return dense


def _number(token: str, role: str) -> float:
    try:
        value = float(token)
    except ValueError:
        value = math.nan
    if not abs(value) <= _LARGEST_VALUE:
        raise MtgymError(f"{role} must be a finite number such as -1.5, got {_short(token)}.")
    return value


def _short(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "…")


def pool_of(nbest: NBestFile, references: Sequence[Sequence[str]], objective: Objective) -> Pool:
    """Return the list as a pool, without lines that repeat both a text and its features."""
    sentences = nbest.sentences.tolist()
    keys = map(fingerprint, sentences, nbest.texts, (row.tobytes() for row in nbest.features))
    statistics = objective.statistics(
        [""] * len(sentences), nbest.texts, [references[i] for i in sentences]
    )
    return Pool.pack(nbest.sentences, np.fromiter(keys, np.int64), nbest.features, statistics)


def decoder_weights(nbest: NBestFile) -> Floats:
    """The weights that best explain the totals, or equal weights if none do."""
    weights: Floats = np.linalg.lstsq(nbest.features, nbest.totals)[0].astype(np.float64)
    return weights if weights.any() else np.ones(len(weights))
