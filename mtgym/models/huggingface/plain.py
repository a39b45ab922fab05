"""Running a model through the library's own forward pass and cache."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data.tokenizers.huggingface import import_transformers
from mtgym.errors import MtgymError, require
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.predictions import LinearOutput
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

_PROBED_SOURCES = "a", "b c d a b c"
_TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 0.05}  # as shares of the largest logit


class PlainDecoder(LibraryDecoder):
    """Computes logits only where an action is taken. Subclasses lay out the inputs."""

    @abstractmethod
    def _ways(self) -> Iterator[dict[str, Any]]:
        """The `abilities` that the model may have, the fastest first."""

    @abstractmethod
    def _tree_inputs(self, state: Any, tree: PrefixTree) -> tuple[Tensor, dict[str, Any]]:
        """(N,) each node's place among the flattened positions, and the model's arguments."""

    @abstractmethod
    def _single_inputs(self, source: list[int], written: list[int]) -> dict[str, Any]:
        """The model's arguments for one unpadded sequence."""

    def read_tree(self, state: Any, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        output, hidden = self._forward(*self._tree_inputs(state, tree))
        return self._masked_logits(output), self._unscaled(hidden)

    def _read_hidden(self, state: Any, tree: PrefixTree) -> Tensor:
        return self._unscaled(self._forward(*self._tree_inputs(state, tree), logits=False)[1])

    def _unscaled(self, hidden: Tensor) -> Tensor:
        """T5 shrinks its states for the output layer. A critic reads them as they were."""
        return hidden.float() / self.abilities.get("scale", 1.0)

    def _linear_output(self) -> LinearOutput | None:
        if not self.abilities.get("linear"):
            return None
        head = self.model.get_output_embeddings()
        bias = self.masked_bias + self._late_bias + (0 if head.bias is None else head.bias)
        # A copy, unless the weight is frozen, so that no optimiser step changes the predictions.
        weight = head.weight if self.lora else head.weight.clone()
        return LinearOutput(weight, bias, self.abilities.get("scale", 1.0))

    @property
    def _late_bias(self) -> Tensor | int:
        """What Marian and BART add to the logits after their output layer."""
        return getattr(self.model, "final_logits_bias", [0])[0]

    def _require_room(self, what: str, tokens: int) -> None:
        limit = self.tokenizer.framing.positions
        require(
            limit is None or tokens <= limit,
            f"{what} has {tokens:,} tokens, and this model reads at most {limit}. Split it.",
        )

    def _forward(
        self, places: Tensor | None, inputs: dict[str, Any], *, logits: bool = True
    ) -> tuple[Any, Tensor]:
        """The model's output and (N, H) states at these places, or at each row's last.

        A hook hands the output layer only those states, so the model still scales or caps its
        logits as it does for `generate`.
        """
        picked = []

        def pick(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
            states = arguments[0]
            hidden = states[:, -1] if places is None else states.flatten(0, 1)[places]
            picked.append(hidden)
            return hidden[None] if logits else hidden[None, :0]

        with self.model.get_output_embeddings().register_forward_pre_hook(pick):
            return self.model(**inputs), picked[0]

    def _masked_logits(self, output: Any) -> Tensor:
        return output.logits[0] + self.masked_bias

    def _additive(self, visible: Tensor) -> Tensor:
        """A mask that the library passes on as it is, without looking at it from the host."""
        dtype = self.model.dtype
        return torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)

    @torch.no_grad()
    def probe(self) -> None:
        """Take the fastest way that gives a padded batch the logits of single sequences."""
        sources = [self.tokenizer.encode_source(text) for text in _PROBED_SOURCES]
        words = self.masked_bias.isfinite().nonzero()[:, 0].tolist()
        a, b, c = (words[len(words) * quarter // 4] for quarter in (1, 2, 3))
        owners, targets = [1, 0, 1], [[a, b, c], [b, c, a], [a, c, b]]
        alone = [
            self._single_inputs(sources[owner], target[:-1])
            for owner, target in zip(owners, targets, strict=True)
        ]
        logits = torch.stack([self.model(**each).logits[0, -3:] for each in alone]).float()
        expected = (logits + self.masked_bias).log_softmax(dim=-1)
        tolerance = _TOLERANCES[self.model.dtype] * logits.abs().max()
        batch = (
            Sequences.from_lists(sources, self.device),
            Sequences.from_lists(targets, self.device),
            torch.tensor(owners, device=self.device),
        )
        cause = None
        for way in self._ways():
            self.abilities = way
            try:
                found = self._scored_and_stepped(*batch)
            except MtgymError:
                raise
            except Exception as error:  # a model may refuse a mask or a cache in any way
                cause = error
                continue
            if (found - expected)[..., words].abs().max() <= tolerance:
                self.abilities["linear"] = self._ends_linearly(alone[0])
                if getattr(self.model.config, "scale_decoder_outputs", False):
                    self.abilities["scale"] = self.hidden_size**-0.5
                return
        raise MtgymError(
            f"mtgym does not reproduce this model's logits under transformers "
            f"{import_transformers().__version__}, so it will not run it. Does each of its "
            "positions read only those before it?"
        ) from cause

    def _scored_and_stepped(self, sources: Sequences, targets: Sequences, owners: Tensor) -> Tensor:
        """(2, R, T, V) log-probabilities, by teacher forcing and token by token."""
        scored = self.score(sources, targets, owners)
        first, state = self.step(self.encode(sources), None)
        stepped, state = [first[owners]], self.select(state, owners)
        for tokens in targets.tokens.T[:-1]:
            log_probs, state = self.step(state, tokens)
            stepped.append(log_probs)
        forced = scored.spread(scored.logits.log_softmax(dim=-1))
        return torch.stack([forced, torch.stack(stepped, dim=1)])

    def _ends_linearly(self, inputs: dict[str, Any]) -> bool:
        head, (output, hidden) = self.model.get_output_embeddings(), self._forward(None, inputs)
        if not isinstance(head, nn.Linear):
            return False
        logits = functional.linear(hidden[None], head.weight, head.bias) + self._late_bias
        return torch.equal(output.logits.float(), logits.float())


def forked(cache: Any, rows: Tensor | None = None) -> Any:
    """A copy of the library's cache, or of these rows, that a forward pass may change.

    Keys and values are shared, since the library replaces them and never writes into them.
    """
    halves = [getattr(cache, f"{name}_attention_cache", cache) for name in ("self", "cross")]
    layers = [layer for half in halves for layer in half.layers]
    shared = [getattr(layer, name, None) for layer in layers for name in ("keys", "values")]
    copied = copy.deepcopy(cache, {id(each): each for each in shared})
    if rows is not None:
        copied.reorder_cache(rows)
    return copied
