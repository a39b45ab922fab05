"""Decoding many rows of actions at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mtgym.data.tokenizers.tokenizer import Tokenizer

_Ints = NDArray[np.int64]

_ROW_END = "\0"


@dataclass(frozen=True, eq=False)
class Spellings:
    texts: NDArray[np.object_]
    """(2V + 1,) what each token writes after another, what it writes first, and `_ROW_END`."""
    silent: NDArray[np.bool_]
    """(V,) tokens that write nothing."""
    irregular: NDArray[np.bool_]
    """(2V + 1,) texts that only `decode` gets right."""


class SpellingTokenizer(Tokenizer):
    """A tokenizer whose tokens each write a fixed text, so that decoding is a table lookup."""

    @cached_property
    def spellings(self) -> Spellings:
        tokens, lead = range(self.vocab_size), self.decode([self.unk_id])
        later = [self.decode([self.unk_id, token]).removeprefix(lead) for token in tokens]
        texts = later + [self.decode([token]) for token in tokens]
        return Spellings(
            np.array([*(text.replace(_ROW_END, "") for text in texts), _ROW_END], object),
            np.array([not text for text in later]),
            np.array([*(_ROW_END in text or "\ufffd" in text for text in texts), False]),
        )


def decode_rows(tokenizer: Tokenizer, actions: _Ints, lengths: _Ints) -> list[str]:
    """What `tokenizer.decode` gives for the first `lengths` (R,) actions in each row of (R, T)."""
    if isinstance(tokenizer, SpellingTokenizer):
        texts, left = _spell(tokenizer.spellings, actions, lengths)
    else:
        texts, left = [""] * len(actions), np.arange(len(actions))
    for row in left.tolist():
        texts[row] = tokenizer.decode(actions[row, : lengths[row]].tolist())
    return texts


def _spell(spellings: Spellings, actions: _Ints, lengths: _Ints) -> tuple[list[str], _Ints]:
    """The rows' texts, from one join and one split, and the rows for which they may be wrong."""
    size, width = len(spellings.silent), lengths.max(initial=1)
    ids = np.full((len(actions), width + 1), 2 * size)
    ids[:, :width] = actions[:, :width]
    unsure = spellings.silent[ids[:, 0]]  # then a later token writes first
    ids[:, 0] += size
    kept = np.arange(width + 1) < lengths[:, None]
    kept[:, width] = True
    written = ids[kept]
    if spellings.irregular[written].any():
        unsure |= (spellings.irregular[ids] & kept).any(axis=1)
    texts = "".join(spellings.texts[written].tolist()).split(_ROW_END)
    return texts[:-1], np.flatnonzero(unsure)
