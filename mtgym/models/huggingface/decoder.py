"""A Hugging Face encoder-decoder behind the decoder protocol."""

import json
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.data.huggingface import HuggingFaceTokenizer, import_transformers
from mtgym.errors import require
from mtgym.models.decoder import Decoder
from mtgym.models.huggingface.architectures import STACKS, Stack
from mtgym.models.huggingface.layers import Groups, KeysValues, View, keys_values, run_stack
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

# With these a configuration could name code to fetch, or a file of weights that is a pickle.
_IGNORED_SETTINGS = ("_", "attn_implementation", "auto_map", "transformers_weights")


@dataclass(frozen=True)
class _State:
    memory: list[KeysValues]  # a row for each source, which its hypotheses share
    memory_bias: Tensor  # (B, 1, 1, S)
    owners: Tensor  # (R,) each hypothesis's source
    past: list[KeysValues]  # a row for each hypothesis; empty before the first token

    @property
    def position(self) -> int:
        return self.past[0][0].shape[2] if self.past else 0


class HuggingFaceDecoder(Decoder):
    """The tokens that frame the source and the target are added here, so no search sees them."""

    kind = "huggingface"
    tokenizer: HuggingFaceTokenizer

    def __init__(self, tokenizer: HuggingFaceTokenizer, model: Any) -> None:
        super().__init__(tokenizer)
        self.model = model
        self.hidden_size = model.config.d_model
        self.register_state_dict_post_hook(_drop_tied_weights)
        self.register_load_state_dict_pre_hook(_restore_tied_weights)
        self.eval()

    def encode(self, sources: Sequences) -> _State:
        framing, (encoder, decoder) = self.tokenizer.framing, self._stacks()
        framed = Sequences.from_lists(
            [[*framing.before_source, *ids, *framing.after_source] for ids in sources.tolist()],
            self.device,
        )
        longest, limit = framed.tokens.shape[1], encoder.max_positions
        require(
            limit is None or longest <= limit,
            f"A source has {longest:,} tokens, and this model reads at most {limit}. Split it.",
        )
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
        state = replace(state, owners=state.owners[rows], past=_rows_of(state.past, rows))
        used, owners = state.owners.unique(return_inverse=True)
        if 2 * len(used) > len(state.memory_bias):  # copying would cost more than it saves
            return state
        return _State(_rows_of(state.memory, used), state.memory_bias[used], owners, state.past)

    def read_tree(self, state: _State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        decoder, forced, count = self._stacks()[1], state.position, len(state.owners)
        groups, positions = Groups.of(tree.owner, count), tree.depth + forced
        queries = groups.unpack(positions)
        keys = torch.cat([torch.arange(forced, device=self.device).expand(count, -1), queries], 1)
        visible = functional.pad(tree.ancestors(), (forced, 0), value=True)[:, None]
        own = View(groups, decoder.position_bias(queries, keys) + _hiding(visible), state.past)
        tokens = tree.last_tokens(self.tokenizer.framing.before_target[-1])
        source = _source_view(state, state.owners[tree.owner])
        hidden, _ = run_stack(decoder, tokens, positions, own, source)
        return self._logits(hidden), hidden

    def describe(self) -> dict[str, Any]:
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)  # a checkpoint is shared, and its maker's paths are not
        return {"config": config, "tied": _tied_weights(self.model)}

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        if not isinstance(tokenizer, HuggingFaceTokenizer):
            raise TypeError("A Hugging Face model needs its own tokenizer.")
        transformers, config = import_transformers(), build_config(description["config"])
        with import_module("transformers.initialization").no_init_weights():
            model = transformers.AutoModelForSeq2SeqLM.from_config(config, dtype=torch.float32)
        # The configuration cannot be trusted on this: Flan-T5's calls its own head tied.
        for name, weight in list(model.named_parameters(remove_duplicate=False)):
            first = description["tied"].get(name)
            own = nn.Parameter(torch.zeros_like(weight), weight.requires_grad)
            owner, _, attribute = name.rpartition(".")
            setattr(
                model.get_submodule(owner), attribute, model.get_parameter(first) if first else own
            )
        return cls(tokenizer, model)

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
        hidden, past = run_stack(decoder, tokens, positions, own, _source_view(state, state.owners))
        return hidden, replace(state, past=past)

    def _logits(self, hidden: Tensor) -> Tensor:
        model, bias = self.model, self.masked_bias
        if getattr(model.config, "scale_decoder_outputs", False):
            hidden = hidden * self.hidden_size**-0.5
        if hasattr(model, "final_logits_bias"):
            bias = bias + model.final_logits_bias[0]
        return functional.linear(hidden, model.lm_head.weight, bias)


def build_config(settings: dict[str, Any]) -> Any:
    """The library's configuration of a supported architecture, from the content of its JSON."""
    kind = settings.get("model_type")
    require(
        kind in STACKS,
        f"The model's type is {kind!r}. mtgym runs these encoder-decoders: {', '.join(STACKS)}.",
    )
    require(not settings.get("quantization_config"), "A quantised model cannot be trained.")
    kept = {key: value for key, value in settings.items() if not key.startswith(_IGNORED_SETTINGS)}
    return import_transformers().CONFIG_MAPPING[kind].from_dict(kept)


def _hiding(visible: Tensor) -> Tensor:
    return torch.where(visible, 0.0, -torch.inf)


def _source_view(state: _State, owners: Tensor) -> View:
    return View(Groups.of(owners, len(state.memory_bias)), state.memory_bias, state.memory)


def _rows_of(layers: list[KeysValues], rows: Tensor) -> list[KeysValues]:
    return [(keys.index_select(0, rows), values.index_select(0, rows)) for keys, values in layers]


def _tied_weights(module: nn.Module) -> dict[str, str]:
    """From each further name of a shared weight to its first name."""
    first = {weight: name for name, weight in module.named_parameters()}
    named = module.named_parameters(remove_duplicate=False)
    return {name: first[weight] for name, weight in named if first[weight] != name}


def _drop_tied_weights(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Or a checkpoint would hold the embeddings four times."""
    for name in _tied_weights(module):
        del state[prefix + name]


def _restore_tied_weights(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, first in _tied_weights(module).items():
        if prefix + first in state:
            state[prefix + name] = state[prefix + first]
