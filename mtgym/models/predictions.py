"""A decoder's distributions along given targets: whole, or in chunks for a large vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# exp() of this is exactly 0, yet 0 times it is not NaN, as it would be for -inf.
MASKED_LOG_PROB = -1e4

_STATES_IN_A_CHUNK, _FEW_ACTIONS = 128, 12

# Once glibc has freed a block of nearly 32 MB, it reuses the memory of logits, with no page faults.
np.empty(2**25 - 2**16, np.uint8)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A decoder's next-token distributions along R target sequences, from `Decoder.score`.

    Targets of one source often share a prefix, so `logits`, `hidden` and `all_log_probs` have one
    row for each of the N distinct (source, prefix) states. `spread`, `taken` and `expectation`
    convert such tensors to (R, T), with zeros at padding. Decoders that score the same targets
    order the states alike.

    In formulas, yₜ is the target's token at step t, and hₜ is the state before it.
    """

    tree: PrefixTree
    """Maps each position of each target to its state."""
    logits: Tensor
    """(N, V) the logits in each state, with -inf for masked actions."""
    hidden: Tensor
    """(N, H) the decoder's hidden vector in each state, as input for a value head."""

    @property
    def targets(self) -> Sequences:
        """The R sequences that were scored."""
        return self.tree.targets

    def at_temperature(self, temperature: float) -> "Predictions":
        """Return the predictions with the logits divided by `temperature`."""
        if temperature == 1:
            return self
        return Predictions(self.tree, self.logits / temperature, self.hidden)

    @cached_property
    def _log_softmax(self) -> Tensor:
        return self.logits.log_softmax(dim=-1)

    @cached_property
    def all_log_probs(self) -> Tensor:
        """(N, V) log p(a | hₜ) of every action. Masked actions get −10,000 in place of -inf."""
        return self._log_softmax.clamp(min=MASKED_LOG_PROB)

    @cached_property
    def log_probs(self) -> Tensor:
        """(R, T) log p(yₜ | hₜ) of the target tokens, 0 at padding."""
        return self.taken(self._log_softmax)

    @cached_property
    def best_actions(self) -> Tensor:
        """(N,) the likeliest action in each state."""
        return top(self.logits, 1)[1][:, 0]

    def spread(self, per_state: Tensor) -> Tensor:
        """Copy (N, ...) values of states to (R, T, ...) target positions, 0 at padding."""
        return self.tree.spread(per_state)

    def taken(self, per_action: Tensor) -> Tensor:
        """From (N, V) values of actions, pick (R, T) those of the target tokens, 0 at padding."""
        targets = self.targets
        entries = targets.pack(self.tree.node * per_action.shape[1] + targets.tokens)
        return targets.unpack(per_action.flatten().index_select(0, entries))

    def expectation(self, per_action: Tensor) -> Tensor:
        """Average (N, V) finite values f of actions under the policy, giving (R, T).

        Each real position gets

            Σₐ p(a | hₜ) · f(hₜ, a)
        """
        return self.spread((self.logits.softmax(dim=-1) * per_action).sum(dim=-1))

    def entropy(self) -> Tensor:
        """Return (R, T) the entropy of the next-token distribution at each position, in nats."""
        return -self._for_each_state(_mean_log_ratio)

    def kl_divergence(self, other: "Predictions") -> Tensor:
        """Return (R, T) the exact KL(self ‖ other) at each position of the same targets."""
        return self._for_each_state(_mean_log_ratio, other)

    def mean_log_prob(self) -> Tensor:
        """(R, T) the mean of log p(a | hₜ) over the actions that are not masked."""
        return self._for_each_state(_mean_log_prob)

    def _for_each_state(self, reduce: Callable[..., Tensor], *others: "Predictions") -> Tensor:
        """(R, T) from a function of predictions that gives a number for each of their states."""
        return self.spread(reduce(self, *others))

    def _part(self, states: slice) -> "Predictions":
        return Predictions(self.tree, self.logits[states], self.hidden[states])


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(count)` without gradients. For a few, NumPy's argmax is much faster."""
    if not scores.is_cpu or scores.dtype != torch.float32 or count > _FEW_ACTIONS:
        return scores.detach().topk(count) if count > 1 else scores.detach().max(1, keepdim=True)
    left, rows = scores.detach().numpy(), np.arange(scores.shape[0])
    values, actions = (np.empty((len(rows), count), kind) for kind in (np.float32, np.int64))
    for rank in range(count):
        actions[:, rank] = best = left.argmax(axis=1)
        values[:, rank] = left[rows, best]
        if rank + 1 < count:
            left = left if rank else left.copy()
            left[rows, best] = -np.inf
    return torch.from_numpy(values), torch.from_numpy(actions)


def _mean_log_ratio(own: Predictions, other: Predictions | None = None) -> Tensor:
    log_q = None if other is None else other._log_softmax
    return _MeanLogRatio.apply(own.logits, own._log_softmax.detach(), log_q)


def _mean_log_prob(predictions: Predictions) -> Tensor:
    allowed = predictions.logits[0].isfinite().to(predictions.logits.dtype)
    return predictions.all_log_probs @ (allowed / allowed.sum())


class _MeanLogRatio(torch.autograd.Function):
    """(N,) m = Σₐ pₐ · (log pₐ − log qₐ), with ∂m/∂logitₐ = pₐ · (log pₐ − log qₐ − m).

    Autograd would pass over the (N, V) tensors three times as often.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, log_p: Tensor, log_q: Tensor | None) -> Tensor:
        p = log_p.softmax(dim=-1)  # faster than exp()
        terms = p * log_p if log_q is None else (log_p - log_q).mul_(p)
        mean = terms.nan_to_num_(nan=0.0, posinf=-MASKED_LOG_PROB).sum(dim=-1)  # 0 · ∞ if masked
        ctx.save_for_backward(p, terms, mean, logits, log_q)
        return mean

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor) -> tuple[Tensor, None, Tensor | None]:
        (p, terms, mean, logits, log_q), d_mean = ctx.saved_tensors, d_mean[:, None]
        if torch.is_grad_enabled():  # create_graph: this gradient will be differentiated again
            p, log_p = logits.softmax(dim=-1), logits.log_softmax(dim=-1).clamp(min=MASKED_LOG_PROB)
            terms = p * (log_p if log_q is None else log_p - log_q.clamp(min=MASKED_LOG_PROB))
            mean = terms.sum(dim=-1)
        d_logits = terms.addcmul(p, mean[:, None], value=-1).mul_(d_mean)
        return d_logits, None, -p * d_mean if ctx.needs_input_grad[2] else None


@dataclass(frozen=True)
class LinearOutput:
    """logits = scale · hidden · weightᵀ + bias, with weights that no optimiser step changes."""

    weight: Tensor  # (V, H)
    bias: Tensor  # (V,) -inf for a masked action
    scale: float = 1.0

    def __call__(self, hidden: Tensor) -> Tensor:
        scaled = (self.scale * hidden).to(self.weight.dtype)
        return functional.linear(scaled, self.weight).to(hidden.dtype).add_(self.bias)


class ChunkedPredictions(Predictions):
    """The same numbers, without holding an (N, V) tensor unless `logits` is asked for.

    Each chunk of states is turned into logits and reduced, and again in the backward pass.
    """

    output: LinearOutput

    def __init__(self, tree: PrefixTree, hidden: Tensor, output: LinearOutput) -> None:
        vars(self).update(tree=tree, hidden=hidden, output=output)

    @cached_property
    def logits(self) -> Tensor:
        return self.output(self.hidden)

    def at_temperature(self, temperature: float) -> Predictions:
        if temperature == 1:
            return self
        output = self.output
        cooled = LinearOutput(output.weight, output.bias / temperature, output.scale / temperature)
        return ChunkedPredictions(self.tree, self.hidden, cooled)

    @cached_property
    def log_probs(self) -> Tensor:
        targets = self.targets
        nodes, tokens = targets.pack(self.tree.node), targets.pack(targets.tokens)

        def taken_within(states: slice) -> Tensor:
            rows = nodes.clamp(states.start, states.stop - 1)
            found = self._part(states)._log_softmax[rows - states.start, tokens]
            return torch.where(rows == nodes, found, 0.0)

        return targets.unpack(torch.stack(self._in_chunks(taken_within)).sum(dim=0))

    def _for_each_state(self, reduce: Callable[..., Tensor], *others: Predictions) -> Tensor:
        def within(states: slice) -> Tensor:
            return reduce(*(each._part(states) for each in (self, *others)))

        return self.spread(torch.cat(self._in_chunks(within)))

    def _part(self, states: slice) -> Predictions:
        return Predictions(self.tree, self.output(self.hidden[states]), self.hidden[states])

    def _in_chunks(self, compute: Callable[[slice], Tensor]) -> list[Tensor]:
        count, size = len(self.hidden), _STATES_IN_A_CHUNK
        chunks = (slice(start, min(start + size, count)) for start in range(0, count, size))
        return [
            checkpoint(compute, states, use_reentrant=False, preserve_rng_state=False)
            for states in chunks
        ]
