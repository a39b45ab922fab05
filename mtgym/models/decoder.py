"""The decoder protocol: all that searches and methods know about a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# exp() of this is exactly 0, yet 0 times it is not NaN, as it would be for -inf.
MASKED_LOG_PROB = -1e4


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


@dataclass(frozen=True, eq=False)
class Predictions:
    """A decoder's output along R targets. The large tensors have a row for each distinct state.

    `spread`, `taken` and `expectation` bring them to (R, T), with zeros for padding. Decoders
    that score the same targets order the states alike.
    """

    tree: PrefixTree
    logits: Tensor
    """(N, V) -inf for masked actions."""
    hidden: Tensor
    """(N, H) for value heads."""

    @property
    def targets(self) -> Sequences:
        return self.tree.targets

    def at_temperature(self, temperature: float) -> "Predictions":
        if temperature == 1:
            return self
        return Predictions(self.tree, self.logits / temperature, self.hidden)

    @cached_property
    def _log_softmax(self) -> Tensor:
        return self.logits.log_softmax(dim=-1)

    @cached_property
    def all_log_probs(self) -> Tensor:
        """(N, V) log p(a | hₜ), finite even for masked actions."""
        return self._log_softmax.clamp(min=MASKED_LOG_PROB)

    @cached_property
    def log_probs(self) -> Tensor:
        """(R, T) log p(yₜ | hₜ), 0 at padding."""
        return self.taken(self._log_softmax)

    def spread(self, per_state: Tensor) -> Tensor:
        """(N, ...) to (R, T, ...)."""
        return self.tree.spread(per_state)

    def taken(self, per_action: Tensor) -> Tensor:
        """(N, V) to (R, T): the entries of the target tokens, 0 at padding."""
        targets = self.targets
        entries = targets.pack(self.tree.node * per_action.shape[1] + targets.tokens)
        return targets.unpack(per_action.flatten().index_select(0, entries))

    def expectation(self, per_action: Tensor) -> Tensor:
        """(N, V) to (R, T): Σₐ p(a | hₜ) · f(hₜ, a), for finite f."""
        return self.spread((self.logits.softmax(dim=-1) * per_action).sum(dim=-1))

    def entropy(self) -> Tensor:
        """(R, T) in nats."""
        return -self.spread(_MeanLogRatio.apply(self.logits, self._log_softmax.detach(), None))

    def kl_divergence(self, other: "Predictions") -> Tensor:
        """(R, T) KL(self ‖ other) at each position, exact over the vocabulary."""
        own = self._log_softmax.detach()
        return self.spread(_MeanLogRatio.apply(self.logits, own, other._log_softmax))


class _MeanLogRatio(torch.autograd.Function):
    """(N,) m = Σₐ pₐ · (log pₐ − log qₐ), with ∂m/∂logitₐ = pₐ · (log pₐ − log qₐ − m).

    Autograd would pass over the (N, V) tensors three times as often.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, log_p: Tensor, log_q: Tensor | None) -> Tensor:
        p = log_p.softmax(dim=-1)  # faster than exp()
        terms = p * log_p if log_q is None else (log_p - log_q).mul_(p)
        mean = terms.nan_to_num_(nan=0.0, posinf=-MASKED_LOG_PROB).sum(dim=-1)  # 0 · ∞ if masked
        ctx.save_for_backward(p, terms, mean)
        return mean

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_mean: Tensor) -> tuple[Tensor, None, Tensor | None]:
        (p, terms, mean), d_mean = ctx.saved_tensors, d_mean[:, None]
        d_logits = terms.addcmul(p, mean[:, None], value=-1).mul_(d_mean)
        return d_logits, None, -p * d_mean if ctx.needs_input_grad[2] else None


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
        tree = PrefixTree(targets, owners, len(sources))
        return Predictions(tree, *self.read_tree(self.encode(sources), tree))

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The JSON from which `from_description` builds a decoder of the same shape."""

    @classmethod
    @abstractmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self: ...
