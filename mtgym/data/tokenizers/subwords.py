"""SentencePiece subwords as actions."""

import io
import unicodedata
from collections.abc import Iterable
from typing import Self

import sentencepiece

from mtgym.data.corpus import Corpus
from mtgym.data.lines import MAX_LINE_BYTES
from mtgym.data.tokenizers.spelling import SpellingTokenizer
from mtgym.errors import MtgymError, require

DEFAULT_SIZE = 4_000
_LARGEST_SIZE = 1_000_000


class SubwordTokenizer(SpellingTokenizer):
    """One byte-pair vocabulary for both languages. Any text but a literal `▁` round-trips."""

    kind = "subwords"

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.vocab_size = self.source_vocab_size = self._pieces.get_piece_size()

    @classmethod
    def learn(cls, corpus: Corpus, size: int | None = None) -> Self:
        """Learn at most `size` pieces."""
        texts = [_tidy(source) for source in corpus.sources]
        texts += [text for references in corpus.references for text in references]
        characters = {character for text in texts for character in text}
        require(any(text.strip() for text in texts), f"{corpus.origin} holds only blank lines.")
        size = size or max(DEFAULT_SIZE, 2 * len(characters))  # Chinese alone can pass 4,000
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=model,
                model_type="bpe",
                vocab_size=min(size, _LARGEST_SIZE),
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                max_sentence_length=MAX_LINE_BYTES,
                pad_id=cls.pad_id,
                bos_id=cls.bos_id,
                eos_id=cls.eos_id,
                unk_id=cls.unk_id,
                num_threads=1,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise MtgymError(
                f"Cannot learn {size} subwords from {corpus.origin}. The size must leave room "
                f"for 260 fixed pieces and the corpus's {len(characters)} characters."
            ) from error
        return cls(model.getvalue())

    def encode(self, text: str) -> list[int]:
        return self._pieces.encode(text)

    def decode(self, ids: Iterable[int]) -> str:
        silent = (self.pad_id, self.bos_id, self.eos_id)
        return self._pieces.decode([int(i) for i in ids if i not in silent])

    def encode_source(self, text: str) -> list[int]:
        return self._pieces.encode(_tidy(text))

    def token(self, action: int) -> str:
        return self._pieces.id_to_piece(int(action))

    def to_bytes(self) -> bytes:
        return self._model

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        return cls(saved)


def _tidy(source: str) -> str:
    return " ".join(unicodedata.normalize("NFC", source).split())
