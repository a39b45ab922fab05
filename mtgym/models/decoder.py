"""The decoder protocol: all that searches and methods know about a model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.predictions import ChunkedPredictions, LinearOutput, Predictions
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# Beyond both, holding every logit costs more than computing it twice.
_CHUNKED_VOCABULARY, _CHUNKED_LOGITS = 2**14, 2**24


class Scorer(Protocol):
    """What a search needs. A state has one row for each hypothesis and is never changed."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    def encode(self, sources: Sequences) -> Any:
        """The state before the first token, given ids from `tokenizer.encode_source`."""

    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
        """Read each row's last token (None at the start), and score every next one.

        Returns:
            (B, V) scores that add up along a hypothesis, -inf for masked actions; the new state.
        """

    def select(self, state: Any, rows: Tensor) -> Any:
        """The state of these rows, which may repeat."""


class Decoder(nn.Module, ABC):
    """A `Scorer` whose scores are log-probabilities, and that can score whole sequences."""

    kind: ClassVar[str]
    """Its name in checkpoints."""
    hidden_size: int
    masked_bias: Tensor
    """(V,) 0, or -inf for a masked action."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        allowed = torch.from_numpy(tokenizer.action_mask())
        self.register_buffer("masked_bias", torch.where(allowed, 0.0, -torch.inf), persistent=False)

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "read_tree" in vars(cls) and "_read_hidden" not in vars(cls):
            cls._linear_output = Decoder._linear_output  # type: ignore[method-assign]

    @property
    def device(self) -> torch.device:
        return self.masked_bias.device

    @abstractmethod
    def encode(self, sources: Sequences) -> Any: ...

    @abstractmethod
    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]: ...

    @abstractmethod
    def select(self, state: Any, rows: Tensor) -> Any: ...

    @abstractmethod
    def read_tree(self, state: Any, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        """(N, V) logits and (N, H) hidden states at the tree's nodes, given `encode`'s state."""

    def score(
        self, sources: Sequences, targets: Sequences, owners: Tensor | None = None
    ) -> Predictions:
        """Teacher-force whole targets.

        Args:
            owners: (R,) each target's source. By default each source owns R / B rows in turn.
        """
        if owners is None:
            each, left_over = divmod(len(targets), len(sources))
            require(not left_over, f"{len(targets)} targets do not divide among {len(sources)}.")
            owners = torch.arange(len(sources), device=self.device).repeat_interleave(each)
        tree, actions = PrefixTree(targets, owners, len(sources)), len(self.masked_bias)
        state = self.encode(sources)
        large = actions >= _CHUNKED_VOCABULARY and len(tree) * actions > _CHUNKED_LOGITS
        if large and (output := self._linear_output()):
            return ChunkedPredictions(tree, self._read_hidden(state, tree), output)
        return Predictions(tree, *self.read_tree(state, tree))

    def _linear_output(self) -> LinearOutput | None:
        """What turns `_read_hidden` into `read_tree`'s logits, if a linear layer does.

        A subclass that changes `read_tree` alone does not inherit it.
        """
        return None

    def _read_hidden(self, state: Any, tree: PrefixTree) -> Tensor:
        return self.read_tree(state, tree)[1]

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The JSON from which `from_description` builds a decoder of the same shape."""

    @classmethod
    @abstractmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self: ...
