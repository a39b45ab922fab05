"""A decoder-only language model behind the decoder protocol."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data.tokenizers.causal import CausalTokenizer
from mtgym.data.tokenizers.huggingface import import_transformers
from mtgym.models.huggingface.forest import Forest
from mtgym.models.huggingface.library_decoder import LibraryDecoder, forked
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences, to_device


@dataclass(frozen=True)
class _State:
    prompts: list[list[int]]
    owners: Tensor  # (R,) each hypothesis's prompt
    written: Tensor  # (R, t)
    cache: Any = None  # the library's, with a row for each hypothesis, once the prompts are read
    unpadded: Tensor | None = None  # (B, P) where the cache holds each prompt, at its right end


class CausalDecoder(LibraryDecoder):
    """Runs a language model on prompted sources. It adds the prompt, so no search sees it.

    Of its `abilities`, `cached` means that it continues a cache of left-padded prompts, and
    `recurrent` that it does so without a mask. `packed` means that it obeys any attention mask and
    positions, so that a batch can be a `Forest`. That holds only within `window` tokens, since
    such a mask overrides a sliding window.
    """

    kind = "causal"
    tokenizer: CausalTokenizer

    def encode(self, sources: Sequences) -> _State:
        prompts = [self.tokenizer.prompt_ids(ids) for ids in sources.tolist()]
        prompts = [each or [self.tokenizer.eos_id] for each in prompts]
        self._require_room("A source with its prompt", max(map(len, prompts)))
        owners = torch.arange(len(prompts), device=self.device)
        return _State(prompts, owners, owners.new_zeros(len(prompts), 0))

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        if tokens is not None:
            state = replace(state, written=torch.cat([state.written, tokens[:, None]], dim=1))
        if not self.abilities["cached"]:
            logits = self._read_anew(state)
        elif tokens is None:
            logits, state = self._read_prompts(state)
        else:
            logits, state = self._read_last_tokens(state)
        return logits.log_softmax(dim=-1), state

    def select(self, state: _State, rows: Tensor) -> _State:
        cache = None if state.cache is None else forked(state.cache, rows)
        return replace(state, owners=state.owners[rows], written=state.written[rows], cache=cache)

    def _read_prompts(self, state: _State) -> tuple[Tensor, _State]:
        prompts = state.prompts
        if self._packs(max(map(len, prompts))):
            forest = Forest.of(prompts, range(len(prompts)))
            places, unpadded = self._left_padded(forest.places)
            # Without a configuration, the cache drops nothing that falls out of a window.
            inputs = self._packed(forest) | {"cache": import_transformers().DynamicCache()}
            output, _ = self._forward(places[:, -1], inputs | {"use_cache": True})
            cache = self._unpacked(output.cache, places[state.owners], forest.tokens.shape[1])
        else:
            tokens, unpadded = self._left_padded(prompts)
            positions = self._positions((unpadded.cumsum(dim=1) - 1).clamp(min=0))
            inputs = {"input_ids": tokens, "attention_mask": unpadded.long(), "use_cache": True}
            output, _ = self._forward(None, inputs | positions)
            cache = forked(output.cache, state.owners)
        logits = self._masked_logits(output)[state.owners]
        return logits, replace(state, cache=cache, unpadded=unpadded)

    def _unpacked(self, packed: Any, places: Tensor, length: int) -> Any:
        """A cache with a row for each row of (R, P) places in a forest."""
        cache = import_transformers().DynamicCache(config=self.model.config)
        rows, slots = places // length, places % length
        for depth, layer in enumerate(packed.layers):
            parts = (each[rows, :, slots].transpose(1, 2) for each in (layer.keys, layer.values))
            cache.update(*parts, depth)
            layer.reset()
        return cache

    def _read_last_tokens(self, state: _State) -> tuple[Tensor, _State]:
        assert state.unpadded is not None
        written = state.written
        seen = functional.pad(state.unpadded[state.owners], (0, written.shape[1]), value=True)
        mask: Tensor | None
        if self._packs(seen.shape[1]):
            mask = self._additive(seen[:, None, None])
        else:
            mask = None if self.abilities.get("recurrent") else seen.long()
        inputs = {
            "input_ids": written[:, -1:],
            "attention_mask": mask,
            "cache": forked(state.cache),
            "use_cache": True,
            **self._positions(seen.sum(dim=1, keepdim=True) - 1),
        }
        output, _ = self._forward(None, inputs)
        return self._masked_logits(output), replace(state, cache=output.cache)

    def _read_anew(self, state: _State) -> Tensor:
        rows = zip(state.owners.tolist(), state.written.tolist(), strict=True)
        places, inputs = self._right_padded([state.prompts[owner] + ids for owner, ids in rows])
        last = to_device([each[-1] for each in places], self.device)
        return self._masked_logits(self._forward(last, inputs)[0])

    def _tree_inputs(self, state: _State, tree: PrefixTree) -> tuple[Tensor, dict[str, Any]]:
        rows, depths, node_owners = torch.stack(
            [tree.row, tree.depth, state.owners[tree.owner]]
        ).tolist()
        owners, targets = dict(zip(rows, node_owners, strict=True)), tree.targets.tolist()
        sequences = [state.prompts[owner] + targets[row][:-1] for row, owner in owners.items()]
        if self._packs(max(map(len, sequences))):
            forest = Forest.of(sequences, list(owners.values()))
            places, inputs = forest.places, self._packed(forest)
        else:
            places, inputs = self._right_padded(sequences)
        # The first action is chosen at the prompt's last token.
        acting = {row: each[-len(targets[row]) :] for row, each in zip(owners, places, strict=True)}
        nodes = [acting[row][depth] for row, depth in zip(rows, depths, strict=True)]
        return to_device(nodes, self.device), inputs

    def _packs(self, length: int) -> bool:
        return self.abilities["packed"] and length < (self.abilities["window"] or length + 1)

    def _packed(self, forest: Forest) -> dict[str, Any]:
        return {
            "input_ids": to_device(forest.tokens.contiguous(), self.device),
            "attention_mask": self._additive(to_device(forest.visible, self.device)[:, None]),
            "use_cache": False,
            **self._positions(to_device(forest.positions, self.device)),
        }

    def _right_padded(self, sequences: list[list[int]]) -> tuple[list[list[int]], dict[str, Any]]:
        """Each token's place, and the model's arguments."""
        padded = Sequences.from_lists(sequences, self.device)
        width = padded.tokens.shape[1]
        places = [[*range(r * width, r * width + len(ids))] for r, ids in enumerate(sequences)]
        return places, {
            "input_ids": padded.tokens,
            "attention_mask": padded.mask.long(),
            "use_cache": False,
            **self._positions(torch.arange(width, device=self.device).expand(len(padded), -1)),
        }

    def _left_padded(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        mirrored = Sequences.from_lists([row[::-1] for row in rows], self.device)
        return mirrored.tokens.flip(1), mirrored.mask.flip(1)

    def _positions(self, positions: Tensor) -> dict[str, Tensor]:
        """Return `position_ids`, if the model takes them, clamped to its last position."""
        if not self._takes_positions:
            return {}
        limit = self.tokenizer.framing.positions
        return {"position_ids": positions.clamp(max=limit - 1) if limit else positions}

    @cached_property
    def _takes_positions(self) -> bool:
        return "position_ids" in inspect.signature(self.model.forward).parameters

    def _single_inputs(self, source: list[int], written: list[int]) -> dict[str, Any]:
        tokens = to_device([self.tokenizer.prompt_ids(source) + written], self.device)
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "use_cache": False}

    def _ways(self) -> Iterator[dict[str, Any]]:
        caches = import_module("transformers.cache_utils")
        if self._takes_positions and self.model.is_backend_compatible():
            layers = caches.DynamicCache(config=self.model.config).layers
            attention = caches.DynamicLayer, caches.DynamicSlidingWindowLayer
            if all(type(layer) in attention for layer in layers):
                windows = [layer.sliding_window for layer in layers if layer.is_sliding]
                yield {"cached": True, "packed": True, "window": min(windows, default=None)}
        yield {"cached": True, "packed": False}
        yield {"cached": True, "packed": False, "recurrent": True}
        yield {"cached": False, "packed": False}
