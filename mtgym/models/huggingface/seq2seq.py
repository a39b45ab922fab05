"""An encoder-decoder behind the decoder protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from mtgym.models.huggingface.library_decoder import LibraryDecoder, forked
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences, to_device


@dataclass(frozen=True)
class _State:
    memory: Tensor  # (B, S, H)
    unpadded: Tensor  # (B, S)
    owners: Tensor  # (R,) each hypothesis's source
    cache: Any = None  # the library's, with a row for each hypothesis


class Seq2SeqDecoder(LibraryDecoder):
    """Encodes each source once. Of its `abilities`, `ready_mask` means that it takes a 4-D mask."""

    kind = "seq2seq"

    def encode(self, sources: Sequences) -> _State:
        framed = self._framed(sources)
        encoded = self.model.get_encoder()(input_ids=framed.tokens, attention_mask=framed.mask)
        owners = torch.arange(len(framed), device=self.device)
        return _State(encoded.last_hidden_state, framed.mask, owners)

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        inputs = self._reading(state, state.owners) | {"use_cache": True}
        if tokens is None:
            inputs["decoder_input_ids"] = self._starts(len(state.owners))
        else:
            length = state.cache.get_seq_length() + 1
            self._require_room("A translation", length)
            if self.abilities["ready_mask"]:
                everything = state.unpadded.new_ones(len(tokens), 1, 1, length)
                inputs["decoder_attention_mask"] = self._additive(everything)
            inputs |= {"decoder_input_ids": tokens[:, None], "cache": forked(state.cache)}
        output, _ = self._forward(None, inputs)
        return self._masked_logits(output).log_softmax(dim=-1), replace(state, cache=output.cache)

    def select(self, state: _State, rows: Tensor) -> _State:
        cache = None if state.cache is None else forked(state.cache, rows)
        return replace(state, owners=state.owners[rows], cache=cache)

    def _tree_inputs(self, state: _State, tree: PrefixTree) -> tuple[Tensor, dict[str, Any]]:
        rows, row_of_node = tree.row.unique(return_inverse=True)
        starts = self._starts(len(rows))
        tokens = torch.cat([starts, tree.targets.tokens[rows, :-1]], dim=1)
        self._require_room("A translation", tokens.shape[1])
        owners = state.owners[torch.zeros_like(rows).scatter_(0, row_of_node, tree.owner)]
        places = row_of_node * tokens.shape[1] + starts.shape[1] - 1 + tree.depth
        inputs = {"decoder_input_ids": tokens, "use_cache": False}
        return places, self._reading(state, owners) | inputs

    def _framed(self, sources: Sequences) -> Sequences:
        framing = self.tokenizer.framing
        rows = [[*framing.before_source, *ids, *framing.after_source] for ids in sources.tolist()]
        self._require_room("A source", max(map(len, rows)))
        return Sequences.from_lists(rows, self.device)

    def _reading(self, state: _State, owners: Tensor) -> dict[str, Any]:
        encoded = import_module("transformers.modeling_outputs").BaseModelOutput
        mask = state.unpadded[owners]
        return {
            "encoder_outputs": encoded(last_hidden_state=state.memory[owners]),
            "attention_mask": (
                self._additive(mask[:, None, None]) if self.abilities["ready_mask"] else mask.long()
            ),
        }

    def _starts(self, rows: int) -> Tensor:
        return to_device([self.tokenizer.framing.before_target] * rows, self.device)

    def _single_inputs(self, source: list[int], written: list[int]) -> dict[str, Any]:
        read = [self.tokenizer.framing.before_target + written]
        return {
            "input_ids": self._framed(Sequences.from_lists([source])).tokens,
            "decoder_input_ids": to_device(read, self.device),
            "use_cache": False,
        }

    def _ways(self) -> Iterator[dict[str, Any]]:
        yield {"ready_mask": True}
        yield {"ready_mask": False}
