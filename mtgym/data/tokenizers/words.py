"""Whole words as actions."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Self

import regex

from mtgym.data.corpus import Corpus
from mtgym.data.tokenizers.spelling import SpellingTokenizer

DEFAULT_SIZE = 32_000
_SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]
# One token under 13a, where "<unk>" would be three.
_UNKNOWN_TEXT = " ⁇"
# A word or mark owns the space before it, which makes spacing reversible.
_PIECE = regex.compile(r" ?\w+(?:['’]\w+)*| ?\S|\s")


class WordTokenizer(SpellingTokenizer):
    """A vocabulary of words. Target words keep their case and spacing, and source words do not."""

    kind = "words"

    def __init__(self, source_words: list[str], target_words: list[str]) -> None:
        self._words = {"source": source_words, "target": target_words}
        self._source_ids = {word: i for i, word in enumerate(source_words, len(_SPECIALS))}
        self._target_ids = {word: i for i, word in enumerate(target_words, len(_SPECIALS))}
        self._texts = ["", "", "", _UNKNOWN_TEXT, *target_words]
        self.source_vocab_size = len(_SPECIALS) + len(source_words)
        self.vocab_size = len(self._texts)

    @classmethod
    def learn(cls, corpus: Corpus, size: int | None = None) -> Self:
        """Keep each side's `size` commonest words."""
        sources = Counter(word for text in corpus.sources for word in _source_words(text))
        targets = Counter(
            word for texts in corpus.references for text in texts for word in _target_words(text)
        )
        source_words, target_words = (
            [word for word, _ in counts.most_common(size or DEFAULT_SIZE)]
            for counts in (sources, targets)
        )
        return cls(source_words, target_words)

    def encode(self, text: str) -> list[int]:
        return [self._target_ids.get(word, self.unk_id) for word in _target_words(text)]

    def decode(self, ids: Iterable[int]) -> str:
        return "".join([self._texts[i] for i in ids]).removeprefix(" ")

    def encode_source(self, text: str) -> list[int]:
        return [self._source_ids.get(word, self.unk_id) for word in _source_words(text)]

    def token(self, action: int) -> str:
        return _SPECIALS[action] if action < len(_SPECIALS) else self._texts[action].strip()

    def to_bytes(self) -> bytes:
        return json.dumps(self._words, ensure_ascii=False).encode()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        words = json.loads(saved)
        return cls(words["source"], words["target"])


def _target_words(text: str) -> list[str]:
    return _PIECE.findall(" " + text) if text else []


def _source_words(text: str) -> list[str]:
    chunks = unicodedata.normalize("NFC", text).lower().split(" ")
    return [word for chunk in chunks for word in _words_between_spaces(chunk)]


@lru_cache(2**14)
def _words_between_spaces(chunk: str) -> tuple[str, ...]:
    return tuple(word for piece in _PIECE.findall(chunk) if (word := piece.strip()))
