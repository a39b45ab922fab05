"""A causal language model's tokenizer, with the prompt that asks it to translate."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mtgym.data.tokenizers.huggingface import SOURCE, HuggingFaceTokenizer

_LINE_BREAK = re.compile("[\n\r]")


class CausalTokenizer(HuggingFaceTokenizer):
    """Every token is an action. A special token or one that holds a line break ends the episode.

    What such a token writes before the break is kept: many vocabularies have ".\\n".
    """

    kind = "causal"

    def encode(self, text: str) -> list[int]:
        """The tokens with which the model would continue the prompt."""
        text, cue = " ".join(_LINE_BREAK.split(text)), self._pieces[-1]
        if not text:
            return []
        if cue and not cue[-1].isspace() and not cue.endswith(self._special_texts):
            text = " " + text
        # Alone, a text may be given a leading space that it does not have after the cue.
        before, ids = self._ids(text=cue), self._ids(text=cue + text)
        ids = ids[len(before) :] if ids[: len(before)] == before else self._ids(text=text)
        return [i for i in ids if i in self._writing]

    def decode(self, ids: Iterable[int]) -> str:
        return _LINE_BREAK.split(super().decode(ids), maxsplit=1)[0].strip()

    def encode_source(self, text: str) -> list[int]:
        return self._ids(text=text) if text.strip() else []

    def prompt_ids(self, source: Sequence[int]) -> list[int]:
        """All that the model reads before its first action, given `encode_source`'s ids.

        The prompt is tokenised as a whole, since a token may span the edge of the source.
        """
        text = self._library.decode(source)
        if not any(special in text for special in self._special_texts):
            return [*self.framing.before_source, *self._markup(text.join(self._pieces))]
        # A source that spells a special token must not end the user's turn.
        ids = [*self.framing.before_source, *self._markup(self._pieces[0])]
        for piece in self._pieces[1:]:
            ids += [*source, *self._markup(piece)]
        return ids

    def action_mask(self) -> NDArray[np.bool_]:
        allowed = np.zeros(self.vocab_size, dtype=np.bool_)
        allowed[list(self._names)] = True
        return allowed

    @cached_property
    def end_mask(self) -> NDArray[np.bool_]:
        ends, ids = np.zeros(self.vocab_size, dtype=np.bool_), list(self._names)
        texts = self._library.batch_decode([[i] for i in ids])
        stops = self._special | set(self.framing.after_target)
        ends[ids] = [
            i in stops or bool(_LINE_BREAK.search(text)) for i, text in zip(ids, texts, strict=True)
        ]
        return ends

    def _forced_tokens(self, source_tokens: int) -> int:
        return self._prompt_tokens + (len(self._pieces) - 1) * source_tokens

    @cached_property
    def _prompt_tokens(self) -> int:
        return len(self.framing.before_source) + sum(map(len, map(self._markup, self._pieces)))

    @cached_property
    def _pieces(self) -> list[str]:
        return (self.framing.prompt or SOURCE).split(SOURCE)

    @cached_property
    def _special_texts(self) -> tuple[str, ...]:
        return tuple(self._library.convert_ids_to_tokens(sorted(self._special)))

    def _markup(self, text: str) -> list[int]:
        """Unlike `_ids`, this reads the special tokens in the text as such."""
        return self._library(
            text, add_special_tokens=False, split_special_tokens=False, verbose=False
        )["input_ids"]
