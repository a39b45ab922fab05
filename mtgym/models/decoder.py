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
    """The protocol that searches use to score a translation one token at a time.

    A state is any object with a row for each hypothesis. `step` and `select` return a new state,
    and must leave the one that they were given usable.
    """

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer whose ids are scored."""

    def encode(self, sources: Sequences) -> Any:
        """Return the state before the first token, with a row for each source.

        Args:
            sources: B rows of ids from `tokenizer.encode_source`.
        """

    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
        """Read each row's last token, and return the scores of the next token and the new state.

        The scores are (B, V), with -inf for masked actions. They add up along a hypothesis.

        Args:
            state: A state with B rows.
            tokens: (B,) the token that each row has just written, or None at the first step.
        """

    def select(self, state: Any, rows: Tensor) -> Any:
        """Return the state of the rows with these indices, which may repeat."""


class Decoder(nn.Module, ABC):
    """The base class of translation models: a policy over the next token, as a torch module.

    It is a `Scorer` whose scores are log-probabilities, and it can also `score` whole sequences. A
    subclass sets `hidden_size`, and defines `encode`, `step`, `select`, `read_tree`, `describe` and
    `from_description`.
    """

    kind: ClassVar[str]
    """The name that identifies the class in checkpoints. By default a subclass's own name."""
    remembers: ClassVar[bool] = True
    """Internal: False for a policy that sees only the present observation."""
    hidden_size: int
    """H, the size of the hidden states that `read_tree` returns."""
    masked_bias: Tensor
    """(V,) -inf for masked actions and 0 for the others. Add it to the logits."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        """Converts between text and this model's token ids."""
        allowed = torch.from_numpy(tokenizer.action_mask())
        self.register_buffer("masked_bias", torch.where(allowed, 0.0, -torch.inf), persistent=False)

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "read_tree" in vars(cls) and "_read_hidden" not in vars(cls):
            cls._linear_output = Decoder._linear_output  # type: ignore[method-assign]

    @property
    def device(self) -> torch.device:
        """The device that the model is on."""
        return self.masked_bias.device

    @abstractmethod
    def encode(self, sources: Sequences) -> Any:
        """Return the state before the first token, given B sources from `encode_source`."""

    @abstractmethod
    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
        """Read each row's last token, and return (B, V) log-probabilities and the new state.

        Args:
            state: A state with B rows. It must stay usable afterwards.
            tokens: (B,) the token that each row has just written, or None at the first step.
        """

    @abstractmethod
    def select(self, state: Any, rows: Tensor) -> Any:
        """Return the state of the rows with these indices, which may repeat."""

    @abstractmethod
    def read_tree(self, state: Any, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        """Return (N, V) logits and (N, H) hidden states at the N nodes of a prefix tree.

        `score` calls this with the state from `encode`. Masked actions must have logits of -inf.
        """

    def score(
        self, sources: Sequences, targets: Sequences, owners: Tensor | None = None
    ) -> Predictions:
        """Compute the next-token distributions along given targets (teacher forcing).

        Args:
            sources: B source sentences.
            targets: R translations. If they hold what was `observed`, that is read at each step in
                place of the sources.
            owners: (R,) the row in `sources` of each target. By default the first R / B targets
                belong to the first source, and so on.
        """
        if owners is None:
            each, left_over = divmod(len(targets), len(sources))
            require(not left_over, f"{len(targets)} targets do not divide among {len(sources)}.")
            owners = torch.arange(len(sources), device=self.device).repeat_interleave(each)
        if targets.observed is not None:
            # Equal actions need not lead to equal observations, so no two episodes share a state.
            tree = PrefixTree(targets, torch.arange(len(targets), device=self.device), len(targets))
            tree.owner = owners[tree.row]
            return Predictions(tree, *self._read_observed(targets, targets.pack(targets.observed)))
        tree, actions = PrefixTree(targets, owners, len(sources)), len(self.masked_bias)
        state = self.encode(sources)
        large = actions >= _CHUNKED_VOCABULARY and len(tree) * actions > _CHUNKED_LOGITS
        if large and (output := self._linear_output()):
            return ChunkedPredictions(tree, self._read_hidden(state, tree), output)
        return Predictions(tree, *self.read_tree(state, tree))

    def view(self, observations: Tensor) -> Sequences:
        """Internal: return what `encode` takes, given an environment's (B, F) observations."""
        lengths, ids = observations[:, 0], observations[:, 1:]
        shown = Sequences(ids, lengths)
        return Sequences(ids * shown.mask, lengths).select(slice(None))

    def _read_observed(self, targets: Sequences, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Like `read_tree`, for the N real steps of targets, each with its own (N, F) source."""
        rows, steps = targets.mask.nonzero().T
        views, view = observed.unique(dim=0, return_inverse=True)
        # A stretch is a target under one view, up to the last step at which that is shown.
        keys, stretch = (view * len(targets) + rows).unique(return_inverse=True)
        lengths = torch.zeros_like(keys).scatter_reduce(0, stretch, steps + 1, "amax")
        written = Sequences(targets.tokens[keys % len(targets)], lengths)
        written = Sequences(written.tokens * written.mask, lengths)
        tree = PrefixTree(written, keys // len(targets), len(views))
        logits, hidden = self.read_tree(self.encode(self.view(views)), tree)
        return logits[tree.node[stretch, steps]], hidden[tree.node[stretch, steps]]

    def _linear_output(self) -> LinearOutput | None:
        """What turns `_read_hidden` into `read_tree`'s logits, if a linear layer does.

        A subclass that changes `read_tree` alone does not inherit it.
        """
        return None

    def _read_hidden(self, state: Any, tree: PrefixTree) -> Tensor:
        return self.read_tree(state, tree)[1]

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the JSON data from which `from_description` builds a model of the same shape."""

    @classmethod
    @abstractmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        """Build an untrained model from the result of `describe`.

        For a new run with a class of your own, the description is an empty dict.
        """
