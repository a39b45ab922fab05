"""Tiny random causal language models, and the library's own way to run them."""

import json
from functools import cache

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from huggingface_models import SOURCES, TARGETS

PROMPT = "German: {source}\nEnglish:"
_CHAT = (
    "{% for each in messages %}<|user|>{{ each.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|bot|>{% endif %}"
)
_LAYERS = {"hidden_size": 16, "num_attention_heads": 4}
_LLAMA = _LAYERS | {"intermediate_size": 24, "num_key_value_heads": 2}
CONFIGS = {
    "llama": _LLAMA,
    "gpt2": _LAYERS | {"max_position_embeddings": 96},
    "mistral": _LLAMA | {"sliding_window": 30},  # longer than some prompts, shorter than others
    "gemma2": _LLAMA | {"head_dim": 4, "sliding_window": 4, "final_logit_softcapping": 2.0},
    "bloom": _LAYERS,  # its positions follow from the attention mask
    "mamba": {"hidden_size": 16, "state_size": 4},
    "openai-gpt": _LAYERS,  # it has no cache
}


def _tokenizer():
    learner, specials = ByteLevelBPETokenizer(), ["<|end|>", "<|user|>", "<|bot|>"]
    texts = [PROMPT.format(source=x) + " " + y for x, y in zip(SOURCES, TARGETS, strict=True)]
    learner.train_from_iterator(texts, 300, special_tokens=specials, show_progress=False)
    saved = json.loads(learner.to_str())
    # As in Qwen and Llama 3, one token spans a full stop and the line break after it.
    saved["pre_tokenizer"]["use_regex"] = False
    saved["model"]["vocab"][".Ċ"] = len(saved["model"]["vocab"])
    saved["model"]["merges"].append([".", "Ċ"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=type(learner._tokenizer).from_str(json.dumps(saved)), eos_token="<|end|>"
    )
    tokenizer.chat_template = _CHAT
    return tokenizer


@cache
def saved_causal(root, name, seed=0, layers=2):
    """A folder as `save_pretrained` writes it. The same arguments give the same bytes."""
    folder, tokenizer = root / f"{name}-{seed}-{layers}", _tokenizer()
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": None}
    shape = CONFIGS.get(name, _LAYERS) | {"num_hidden_layers": layers}
    config = transformers.AutoConfig.for_model(name, **shape, **ids)
    model = transformers.AutoModelForCausalLM.from_config(config)
    generator = torch.Generator().manual_seed(seed)
    for key, weight in sorted(model.named_parameters()):
        level = float(weight.dim() == 1 and key.endswith("weight"))  # a norm's gain
        weight.data.copy_(level + 0.3 * torch.randn(weight.shape, generator=generator))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def library_log_probs(model, tokenizer, prompt, actions):
    """(T, V) before each action, from one unpadded forward pass."""
    ids = tokenizer(prompt)["input_ids"] + actions[:-1]
    return model(input_ids=torch.tensor([ids])).logits[0, -len(actions) :].log_softmax(dim=-1)


def library_translation(model, tokenizer, prompt, cap):
    inputs = torch.tensor([tokenizer(prompt)["input_ids"]])
    output = model.generate(
        input_ids=inputs,
        attention_mask=torch.ones_like(inputs),
        do_sample=False,
        max_new_tokens=cap,
        eos_token_id=[*tokenizer.added_tokens_decoder],
        pad_token_id=tokenizer.eos_token_id,
    )
    text = tokenizer.decode(output[0, inputs.shape[1] :], skip_special_tokens=True)
    return text.replace("\r", "\n").partition("\n")[0].strip()
