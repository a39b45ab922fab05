"""The compiled parts of BLEU: counting its statistics on UTF-8 bytes, and its factors."""

from collections.abc import Sequence
from string import punctuation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtgym.jit import compiled
from mtgym.metrics.base import FloatArray

_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]

ALREADY_SPLIT = "\t"
"""Starts a line whose words are separated by spaces. Other lines are split by the 13a rules."""

_LETTER, _DIGIT, _SYMBOL, _STOP, _DASH, _SPACE, _TAB, _NEWLINE = range(8)
_KINDS = np.full(256, _LETTER, np.uint8)
for _characters, _kind in {
    punctuation: _SYMBOL,
    "'": _LETTER,
    "0123456789": _DIGIT,
    ".,": _STOP,
    "-": _DASH,
    " ": _SPACE,
    ALREADY_SPLIT: _TAB,
    "\n": _NEWLINE,
}.items():
    _KINDS[list(_characters.encode())] = _kind


def is_plain(text: str) -> bool:
    """Whether 13a would do no more than split it: it has no markup, and no space but U+0020."""
    return text.isprintable() and "&" not in text and "<" not in text


def encode(lines: Sequence[str]) -> bytes:
    return "\n".join([*lines, ""]).encode(errors="surrogatepass")


def count(text: _Bytes, groups: _Ints, bounds: _Ints, order: int) -> FloatArray:
    """(N, 2 + 2 · order) rows for the first N of the encoded lines, each plain or already split.

    Line i has the references from line `bounds[groups[i]]` up to `bounds[groups[i] + 1]`.
    """
    starts, ends, tails, first_words = _split(text, bounds[-1])
    return match(_number(text, starts, ends, tails), first_words, groups, bounds, order)


@compiled
def _split(text: _Bytes, lines: int) -> tuple[_Ints, _Ints, _Ints, _Ints]:
    """Each word's start, end and last 8 bytes as one number, and each line's first word."""
    starts, ends = np.empty(len(text), np.int64), np.empty(len(text), np.int64)
    tails = np.empty(len(text), np.int64)
    first_words = np.zeros(lines + 1, np.int64)
    words = line = start = tail = 0
    already_split, last_paired = False, -2
    for at in range(len(text)):
        # An unsigned index needs no test for wrapping.
        byte: Any = np.int64(text[np.uint64(at)])
        kind, tail_before, tail = _KINDS[np.uint64(byte)], tail, tail << 8 | byte
        if kind <= _DIGIT or (already_split and kind < _SPACE):
            continue
        if kind in (_STOP, _DASH):
            after_digit = _KINDS[text[at - 1]] == _DIGIT  # text[-1] is a newline
            if kind == _DASH:
                if not after_digit:
                    continue
            elif not after_digit and last_paired != at - 1:
                # 13a's pattern consumes the character before the stop, so of a run of stops
                # it finds every other one. The rest stay attached to a digit that follows.
                last_paired = at
            elif _KINDS[text[at + 1]] == _DIGIT:
                continue

        if start < at:
            starts[words], ends[words], tails[words] = start, at, tail_before
            words += 1
        start, tail = at + 1, 0
        if kind < _SPACE:
            starts[words], ends[words], tails[words] = at, at + 1, byte
            words += 1
        elif kind == _TAB:
            already_split = True
        elif kind == _NEWLINE:
            line, already_split = line + 1, False
            first_words[line] = words
    return starts[:words], ends[:words], tails[:words], first_words


@compiled
def _number(text: _Bytes, starts: _Ints, ends: _Ints, tails: _Ints) -> _Ints:
    """For each word, the position of the first with the same bytes."""
    size = 2
    while size < 2 * len(starts):
        size *= 2
    table, numbers = np.full(size, -1, np.int32), np.empty(len(starts), np.int64)
    for word in range(len(starts)):
        start, length = starts[word], ends[word] - starts[word]
        slot = tails[word] * 0x1E3779B97F4A7C15
        for at in range(start, start + length - 8):
            slot = (slot + text[at]) * 0x1E3779B97F4A7C15
        slot = (slot ^ slot >> 32) * 0x1E3779B97F4A7C15 >> 32
        while True:
            slot = (slot + 1) & (size - 1)
            other = table[slot]
            if other < 0:
                table[slot] = numbers[word] = word
                break
            if tails[other] == tails[word] and ends[other] - starts[other] == length:
                same = 0
                while same < length - 8 and text[start + same] == text[starts[other] + same]:
                    same += 1
                if same >= length - 8:
                    numbers[word] = other
                    break
    return numbers


@compiled
def match(words: _Ints, first_words: _Ints, groups: _Ints, bounds: _Ints, order: int) -> FloatArray:
    """Each n-gram takes an equal one, not yet taken, from every reference that has one.

    It is a match if any reference did, which clips its count to the highest among them.
    """
    rows = np.zeros((len(groups), 2 + 2 * order))
    # A reference's positions of each word, as linked lists.
    first, following = np.full(len(words), -1, np.int32), np.empty(len(words), np.int32)
    # Bit n − 1 stands for the n-gram that starts at a position.
    taken = np.zeros(len(words), np.uint8)
    for row in range(len(groups)):
        start, end = first_words[row], first_words[row + 1]
        length, closest = end - start, -1
        for line in range(bounds[groups[row]], bounds[groups[row] + 1]):
            low, high = first_words[line], first_words[line + 1]
            gap, best_gap = abs(high - low - length), abs(closest - length)
            if closest < 0 or gap < best_gap or (gap == best_gap and high - low < closest):
                closest = high - low
            for there in range(low, high):
                following[there], first[words[there]], taken[there] = first[words[there]], there, 0
            for here in range(start, end):
                found, there = 0, first[words[here]]
                while there >= 0:
                    n, most = 1, min(order, end - here, high - there)
                    while n < most and words[here + n] == words[there + n]:
                        n += 1
                    free = ((1 << n) - 1) & ~(found | taken[there])
                    taken[there] |= free
                    found, there = found | free, following[there]
                taken[here] |= found
            for there in range(low, high):
                first[words[there]] = -1

        rows[row, 0], rows[row, 1] = length, closest
        for n in range(order):
            matches = 0
            for here in range(start, end):
                matches += (taken[here] >> n) & 1
            rows[row, 2 + n], rows[row, 2 + order + n] = matches, max(length - n, 0)
    return rows


@compiled
def factors(
    rows: FloatArray, added: float, floor: float, halving: bool, effective_order: bool
) -> FloatArray:
    """(4, N) the parts of BLEU = (100 or 0) · exp(log brevity penalty) · (Π pₙ) ^ (1 / orders).

    Args:
        added: To the matches and totals of all but single words.
        floor: Replaces a count of no matches. With `halving`, it is halved before each use.
    """
    result = np.empty((4, len(rows)))
    order = (rows.shape[1] - 2) // 2
    for row in range(len(rows)):
        any_match, product, orders, least = False, 1.0, 0, floor
        for n in range(order):
            matches, total = rows[row, 2 + n], rows[row, 2 + order + n]
            any_match |= matches != 0
            if n > 0:
                matches, total = matches + added, total + added
            if matches == 0:
                matches = least = least / 2 if halving else least
            if total > 0 or not effective_order:
                product *= matches / total if total > 0 else 0.0
                orders += 1
        length, reference_length = rows[row, 0], rows[row, 1]
        result[0, row] = 100.0 if any_match else 0.0
        result[1, row] = min(1 - reference_length / length, 0.0) if length > 0 else 0.0
        result[2, row] = product
        result[3, row] = 1 / max(orders, 1)
    return result
