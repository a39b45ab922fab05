"""The fast path for common encoder-decoders, which calls the library's layers one by one."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data.huggingface import import_transformers
from mtgym.errors import require
from mtgym.models.huggingface.architectures import STACKS, Stack
from mtgym.models.huggingface.layers import Groups, KeysValues, View, keys_values, run_stack
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.predictions import LinearOutput
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences, to_device


@dataclass(frozen=True)
class _State:
    memory: list[KeysValues]  # a row for each source, which its hypotheses share
    memory_bias: Tensor  # (B, 1, 1, S)
    owners: Tensor  # (R,) each hypothesis's source
    past: list[KeysValues]  # a row for each hypothesis; empty before the first token
    shared: bool = False  # if not, the memory has a row for each hypothesis

    @property
    def position(self) -> int:
        return self.past[0][0].shape[2] if self.past else 0


class HuggingFaceDecoder(LibraryDecoder):
    """The tokens that frame the source and the target are added here, so no search sees them."""

    kind = "huggingface"

    def encode(self, sources: Sequences) -> _State:
        framing, (encoder, decoder) = self.tokenizer.framing, self._stacks()
        framed = self._framed(sources)
        longest = framed.tokens.shape[1]
        owners, positions = framed.mask.nonzero(as_tuple=True)
        groups, padding = Groups.of(owners, len(framed)), _hiding(framed.mask[:, None, None])
        places = torch.arange(longest, device=self.device)[None]
        own = View(groups, encoder.position_bias(places, places) + padding)
        encoded, _ = run_stack(encoder, framed.pack(framed.tokens), positions, own)

        readers = [layer.source[1] for layer in decoder.layers() if layer.source]
        memory = [keys_values(attention, groups, encoded) for attention in readers]
        state = _State(memory, padding, torch.arange(len(framed), device=self.device), [])
        for token in framing.before_target[:-1]:
            _, state = self._advance(state, torch.full_like(state.owners, token))
        return state

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        if tokens is None:
            tokens = torch.full_like(state.owners, self.tokenizer.framing.before_target[-1])
        hidden, state = self._advance(state, tokens)
        return self._logits(hidden).log_softmax(dim=-1), state

    def select(self, state: _State, rows: Tensor) -> _State:
        sources, past, shared = state.owners[rows], _rows_of(state.past, rows), rows.is_cpu
        if shared:
            used, owners = sources.unique(return_inverse=True)
            if 2 * len(used) > len(state.memory_bias):  # copying would cost more than it saves
                return _State(state.memory, state.memory_bias, sources, past, shared)
        else:  # grouping the hypotheses by source would wait for the device at every step
            used, owners = sources, torch.arange(len(rows), device=self.device)
        return _State(_rows_of(state.memory, used), state.memory_bias[used], owners, past, shared)

    def read_tree(self, state: _State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        hidden = self._read_hidden(state, tree)
        return self._logits(hidden), hidden

    def _read_hidden(self, state: _State, tree: PrefixTree) -> Tensor:
        decoder, forced, count = self._stacks()[1], state.position, len(state.owners)
        groups, positions = Groups.of(tree.owner, count), tree.depth + forced
        queries = groups.unpack(positions)
        keys = torch.cat([torch.arange(forced, device=self.device).expand(count, -1), queries], 1)
        visible = functional.pad(tree.ancestors(), (forced, 0), value=True)[:, None]
        own = View(groups, decoder.position_bias(queries, keys) + _hiding(visible), state.past)
        tokens = tree.last_tokens(self.tokenizer.framing.before_target[-1])
        source = _source_view(state, state.owners[tree.owner])
        return run_stack(decoder, tokens, positions, own, source)[0]

    def _linear_output(self) -> LinearOutput:
        return LinearOutput(self._unchanging(self.model.lm_head.weight), self._bias, self._scale)

    @torch.no_grad()
    def probe(self) -> None:
        """We run the library's layers ourselves, so a change in it must not pass in silence."""
        allowed, device = self.masked_bias.isfinite(), self.device
        target = allowed.nonzero()[-3:, 0].tolist()
        source = Sequences.from_lists([self.tokenizer.encode_source("a b")], device)
        theirs = self.model(
            input_ids=self._framed(source).tokens,
            decoder_input_ids=to_device(
                [self.tokenizer.framing.before_target + target[:-1]], device
            ),
            use_cache=False,
        ).logits[0, -len(target) :, allowed]
        ours = self.score(source, Sequences.from_lists([target], device)).logits
        require(
            bool((ours[:, allowed] - theirs).abs().max() <= 1e-3 * theirs.abs().max()),
            f"mtgym does not reproduce this model's logits under transformers "
            f"{import_transformers().__version__}, so it will not run it. Upgrade mtgym.",
        )

    def _stacks(self) -> tuple[Stack, Stack]:
        model = self.model
        kind = STACKS[model.config.model_type]
        encoder, decoder = model.get_encoder(), model.get_decoder()
        return kind(encoder, is_decoder=False), kind(decoder, is_decoder=True)

    def _advance(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        decoder, rows = self._stacks()[1], len(tokens)
        keys = torch.arange(state.position + 1, device=self.device)[None]
        alone = Groups(torch.arange(rows, device=self.device), (rows, 1))
        own = View(alone, decoder.position_bias(keys[:, -1:], keys), state.past)
        positions = torch.full_like(tokens, state.position)
        if state.shared:
            source = _source_view(state, state.owners)
        else:
            source = View(alone, state.memory_bias, state.memory)
        hidden, past = run_stack(decoder, tokens, positions, own, source)
        return hidden, replace(state, past=past)

    def _logits(self, hidden: Tensor) -> Tensor:
        scaled = hidden if self._scale == 1 else hidden * self._scale
        return functional.linear(scaled, self.model.lm_head.weight, self._bias)

    @property
    def _scale(self) -> float:
        scaled = getattr(self.model.config, "scale_decoder_outputs", False)
        return self.hidden_size**-0.5 if scaled else 1.0

    @property
    def _bias(self) -> Tensor:
        if hasattr(self.model, "final_logits_bias"):
            return self.masked_bias + self.model.final_logits_bias[0]
        return self.masked_bias


def _hiding(visible: Tensor) -> Tensor:
    return torch.where(visible, 0.0, -torch.inf)


def _source_view(state: _State, owners: Tensor) -> View:
    return View(Groups.of(owners, len(state.memory_bias)), state.memory_bias, state.memory)


def _rows_of(layers: list[KeysValues], rows: Tensor) -> list[KeysValues]:
    return [(keys.index_select(0, rows), values.index_select(0, rows)) for keys, values in layers]
