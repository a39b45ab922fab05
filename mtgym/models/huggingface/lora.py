"""Low-rank adapters (Hu et al., 2022), which peft adds, saves and merges."""

from dataclasses import dataclass
from typing import Any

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
        return peft.get_peft_model(model, config)
