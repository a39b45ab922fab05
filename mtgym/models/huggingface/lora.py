"""Low-rank adapters (Hu et al., 2022), which peft adds, saves and merges."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mtgym.data.tokenizers.huggingface import import_transformers


@dataclass(frozen=True)
class Lora:
    """An adapter on every linear layer but the output's, and the model that it adapts."""

    rank: int
    alpha: int
    base: str
    revision: str
    dtype: str

    def add_to(self, model: Any) -> Any:
        """Freeze and adapt the model in place, and return peft's wrapper around it."""
        peft = import_transformers("peft")
        transposed = import_transformers().Conv1D  # GPT-2's linear layer
        config = peft.LoraConfig(
            task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
            r=self.rank,
            lora_alpha=self.alpha,
            target_modules="all-linear",
            fan_in_fan_out=any(isinstance(each, transposed) for each in model.modules()),
        )
        wrapper = peft.get_peft_model(model, config)
        linear: type = peft.tuners.lora.Linear
        for layer in model.modules():
            if layer.__class__ == linear:
                layer.__class__ = _with_fewer_operations(linear)
        return wrapper


@cache
def _with_fewer_operations(kind: type) -> type:
    class Linear(kind):
        """peft's layer, whose general forward pass takes a fifth of a small model's step."""

        def forward(self, x: Tensor) -> Tensor:
            mixed = x.dtype != torch.float32 or torch.is_autocast_enabled(x.device.type)
            if mixed or self.disable_adapters or self.merged:
                return super().forward(x)
            rows, down, up = x.flatten(0, -2), self.lora_A["default"], self.lora_B["default"]
            output = self.base_layer(rows)
            output.addmm_(rows @ down.weight.T, up.weight.T, alpha=self.scaling["default"])
            return output.unflatten(0, x.shape[:-1])

    return Linear
