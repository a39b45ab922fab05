"""How a Hugging Face decoder is saved and copied, whole or with LoRA."""

import copy
import json
from collections.abc import Callable
from dataclasses import asdict
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor, nn

from mtgym.data import Tokenizer
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer
from mtgym.models.decoder import Decoder
from mtgym.models.huggingface.lora import Lora
from mtgym.models.huggingface.reading import build_config, model_class, read_base


class LibraryDecoder(Decoder):
    """Holds a model of the transformers library.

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

    def probe(self) -> None:
        """Refuse the model unless we reproduce the logits of its plain forward pass."""
        raise NotImplementedError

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
        """`to` and the like end here."""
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
