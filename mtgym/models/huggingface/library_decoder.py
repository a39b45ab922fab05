"""What the decoders of Hugging Face models share: running, probing, saving and copying."""

import copy
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer, import_transformers
from mtgym.errors import MtgymError, require
from mtgym.models.decoder import Decoder
from mtgym.models.huggingface.lora import Lora
from mtgym.models.huggingface.reading import build_config, model_class, read_base
from mtgym.models.predictions import LinearOutput
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

_PROBED_SOURCES = "a", "b c d a b c"
_TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 0.05}  # as shares of the largest logit


class LibraryDecoder(Decoder):
    """Runs a model of transformers through its own forward pass. Subclasses lay out the inputs.

    With LoRA its only parameters are the adapter's. The base is then never optimised, saved or
    copied, so a frozen copy or a critic costs one more adapter.
    """

    tokenizer: HuggingFaceTokenizer
    model: Any

    def __init__(self, tokenizer: HuggingFaceTokenizer, model: Any) -> None:
        super().__init__(tokenizer)
        self.model = model
        for module in model.modules():
            if "Sinusoidal" in type(module).__name__:  # an export would lose what these learned
                module.requires_grad_(False)
        self.hidden_size = model.get_output_embeddings().weight.shape[1]
        self.lora: Lora | None = None
        self.peft_model: Any = None
        """peft's wrapper around `model`, which only an export needs."""
        self.abilities: dict[str, Any] = {}
        """What `probe` found that the model can do."""
        self.register_state_dict_post_hook(_drop_tied_weights)
        self.register_load_state_dict_pre_hook(_restore_tied_weights)
        self.eval()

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
        """Return the hidden states as they were before T5 shrank them for its output layer."""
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
        """Return an additive attention mask, which the library uses without waiting for the GPU."""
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

    def add_lora(self, lora: Lora) -> None:
        """Freeze the model and give it an adapter, which changes nothing at first."""
        model, wrapper = self.model, lora.add_to(self.model)
        del self.model
        vars(self).update(model=model, peft_model=wrapper, lora=lora)  # not as submodules
        self.adapter = nn.ModuleDict(
            {
                name.removesuffix(".default").replace(".", "/"): module
                for name, module in model.named_modules()
                if any(each.requires_grad for each in module.parameters(recurse=False))
            }
        )
        self.eval()

    def train(self, mode: bool = True) -> Self:
        if self.lora and self.model.training != mode:
            self.model.train(mode)
        return super().train(mode)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Let `to` and the like also reach the base model, which is no submodule under LoRA."""
        if self.lora:
            self.model._apply(fn)
        return super()._apply(fn, recurse)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if self.lora:
            own = set(self.parameters())
            for weight in self.model.parameters():
                if weight not in own:
                    # A new parameter over the same memory: moving one copy leaves the others.
                    memo.setdefault(id(weight), nn.Parameter(weight.data, requires_grad=False))
        memo[id(self)] = copied = type(self).__new__(type(self))
        vars(copied).update(copy.deepcopy(vars(self), memo))
        return copied

    def describe(self) -> dict[str, Any]:
        if self.lora:
            return {"lora": asdict(self.lora), "abilities": self.abilities}
        config = json.loads(self.model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)  # a checkpoint is shared, and its maker's paths are not
        return {"config": config, "tied": _tied_weights(self.model), "abilities": self.abilities}

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        if not isinstance(tokenizer, HuggingFaceTokenizer):
            raise TypeError("A Hugging Face model needs its own tokenizer.")
        if "lora" in description:
            lora = Lora(**description["lora"])
            decoder = cls(tokenizer, read_base(lora.base, lora.revision, lora.dtype))
            decoder.add_lora(lora)
        else:
            decoder = cls(tokenizer, _empty_model(description["config"], description["tied"]))
        decoder.abilities = description.get("abilities", {})
        return decoder


def _empty_model(settings: dict[str, Any], tied: dict[str, str]) -> Any:
    config = build_config(settings)
    with import_module("transformers.initialization").no_init_weights():
        model = model_class(config).from_config(config, dtype=torch.float32)
    # The configuration cannot be trusted on this: Flan-T5's calls its own head tied.
    for name, weight in list(model.named_parameters(remove_duplicate=False)):
        first = tied.get(name)
        own = nn.Parameter(torch.zeros_like(weight), weight.requires_grad)
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, model.get_parameter(first) if first else own)
    return model


def _tied_weights(module: nn.Module) -> dict[str, str]:
    """From each further name of a shared weight to its first name."""
    first = {weight: name for name, weight in module.named_parameters()}
    named = module.named_parameters(remove_duplicate=False)
    return {name: first[weight] for name, weight in named if first[weight] != name}


def _drop_tied_weights(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Keep each tied tensor once in a state dict."""
    for name in _tied_weights(module):
        del state[prefix + name]


def _restore_tied_weights(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, first in _tied_weights(module).items():
        if prefix + first in state:
            state[prefix + name] = state[prefix + first]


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
