"""A fast path for the BLEU potential, which scores prefixes without decoding them to strings."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mtgym.data.corpus import Corpus
from mtgym.data.tokenizers.spelling import SpellingTokenizer
from mtgym.jit import compiled
from mtgym.metrics.base import FloatArray
from mtgym.metrics.bleu import ORDER, Bleu
from mtgym.metrics.bleu_counts import count, encode, is_plain
from mtgym.rewards.base import MetricReward

_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]
_Bools = NDArray[np.bool_]


class PrefixBleu:
    """Keeps the bytes of every token and reference, and joins them into the counter's lines."""

    def __init__(
        self, reward: MetricReward, bleu: Bleu, tokenizer: SpellingTokenizer, corpus: Corpus
    ) -> None:
        self._reward, self._lines, self._decode = reward, bleu._lines, tokenizer.decode
        spellings = tokenizer.spellings
        tokens = spellings.texts[:-1].tolist()
        self._unsure = spellings.irregular[:-1] | ~np.array(list(map(is_plain, tokens)))
        self._unsure[len(spellings.silent) :] |= spellings.silent
        self._reference_counts = np.array(list(map(len, corpus.references)))
        lines = iter(bleu._lines(list(chain.from_iterable(corpus.references))))
        pieces = [
            *(
                b"" if unsure else text.encode()
                for text, unsure in zip(tokens, self._unsure, strict=True)
            ),
            *(encode([next(lines) for _ in each]) for each in corpus.references),
            b"\n",
        ]
        self._bytes = np.frombuffer(b"".join(pieces), np.uint8)
        self._bounds = np.cumsum([0, *map(len, pieces)])

    def score(self, sentences: _Ints, actions: _Ints, lengths: _Ints) -> FloatArray:
        """(R,) the reward of the first `lengths` (R,) actions in each row of (R, T)."""
        text, unsure = _join(self._bytes, self._bounds, self._unsure, sentences, actions, lengths)
        groups, again = np.arange(len(sentences)), unsure.nonzero()[0]
        if len(again):  # these prefixes are decoded, and counted first as lines of their own
            texts = [self._decode(actions[row, : lengths[row]].tolist()) for row in again.tolist()]
            text = np.concatenate([np.frombuffer(encode(self._lines(texts)), np.uint8), text])
            groups = np.concatenate([again, groups])
        bounds = np.zeros(len(sentences) + 1, np.int64)
        self._reference_counts[sentences].cumsum(out=bounds[1:])
        scores = self._reward._scaled(count(text, groups, bounds + len(groups), ORDER))
        scores[len(again) + again] = scores[: len(again)]
        return scores[len(again) :]


@compiled
def _join(
    pieces: _Bytes, bounds: _Ints, unsure: _Bools, sentences: _Ints, actions: _Ints, lengths: _Ints
) -> tuple[_Bytes, _Bools]:
    """The pieces are V later tokens, V first tokens, each sentence's references, and a newline."""
    chosen = np.empty(lengths.sum() + 2 * len(lengths), np.int64)
    unsure_rows, count = np.zeros(len(lengths), np.bool_), 0
    for row in range(len(lengths)):
        for t in range(lengths[row]):
            chosen[count] = actions[row, t] + (len(unsure) // 2 if t == 0 else 0)
            unsure_rows[row] |= unsure[chosen[count]]
            count += 1
        chosen[count] = len(bounds) - 2
        count += 1
    for row in range(len(lengths)):
        chosen[count + row] = len(unsure) + sentences[row]

    size = 0
    for piece in chosen:
        size += bounds[piece + 1] - bounds[piece]
    text, at = np.empty(size, np.uint8), np.uint64(0)
    for piece in chosen:
        for place in range(np.uint64(bounds[piece]), np.uint64(bounds[piece + 1])):
            text[at] = pieces[place]
            at += np.uint64(1)
    return text, unsure_rows
