"""The tokenizer protocol: what turns text into actions and back."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray


class Tokenizer(ABC):
    """The base class of tokenizers, which convert between text and token ids.

    The V ids of the target language are the environment's actions. Sources may have a vocabulary of
    their own.
    """

    kind: ClassVar[str]
    """The name that identifies the class in checkpoints."""
    vocab_size: int
    """V, the number of target ids and so of actions."""
    source_vocab_size: int
    """The number of source ids."""
    pad_id: int = 0
    """The id of the padding token."""
    bos_id: int = 1
    """The id of the start token."""
    eos_id: int = 2
    """The id of the end token, the action that ends an episode."""
    unk_id: int = 3
    """The id that stands for text outside the vocabulary."""

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The actions that write `text`, without the end token."""

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """The text that these actions write. Padding, start and end tokens write nothing."""

    @abstractmethod
    def encode_source(self, text: str) -> list[int]:
        """A source's ids, without any special token."""

    @abstractmethod
    def token(self, action: int) -> str:
        """One action's name, for display."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Serialise the tokenizer for a checkpoint."""

    @classmethod
    @abstractmethod
    def from_bytes(cls, saved: bytes) -> Self:
        """Rebuild a tokenizer from the result of `to_bytes`."""

    def action_mask(self) -> NDArray[np.bool_]:
        """(V,) True for every action but padding and the start token."""
        allowed = np.ones(self.vocab_size, dtype=np.bool_)
        allowed[[self.pad_id, self.bos_id]] = False
        return allowed

    @cached_property
    def end_mask(self) -> NDArray[np.bool_]:
        """(V,) True for each action that ends an episode. Most tokenizers have only `eos_id`."""
        return np.arange(self.vocab_size) == self.eos_id
