"""An adapter is the same model in peft, in mtgym and in an export."""

import re
import shutil

import peft
import pytest
import torch
import transformers

from causal_models import PROMPT, library_log_probs, saved_causal
from huggingface_models import SOURCES, TARGETS, Library, saved_model
from mtgym.models import Checkpoint, Sequences
from mtgym.search import Translator

CAUSAL, ACTIONS = transformers.AutoModelForCausalLM, [40, 50, 60, 0]


def log_probs(checkpoint, actions=ACTIONS):
    decoder = checkpoint.decoder
    source = Sequences.from_lists([decoder.tokenizer.encode_source(SOURCES[0])])
    return decoder.score(source, Sequences.from_lists([actions])).all_log_probs


def save_adapter(model, tokenizer, folder, **config):
    torch.manual_seed(0)
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, **config)).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data.add_(torch.randn_like(weight), alpha=0.1)
    adapted.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def on_each_way_out(adapter, tmp_path, **options):
    """The adapter as opened, as a saved checkpoint, and as that checkpoint's export."""
    opened = Checkpoint.load(f"hf:{adapter}", **options)
    opened.save(tmp_path / "saved")
    saved = Checkpoint.load(tmp_path / "saved")
    saved.export(tmp_path / "export")
    return opened, saved, Checkpoint.load(f"hf:{tmp_path}/export")


@pytest.mark.filterwarnings("ignore::UserWarning")  # peft's, of tied weights
@pytest.mark.parametrize(
    "config",
    [
        {"target_modules": ["wte"]},
        {"target_modules": ["lm_head"]},
        {"target_modules": ["wte", "lm_head"]},
        {"target_modules": ["wte"], "ensure_weight_tying": True},
        {"target_modules": ["c_fc"], "modules_to_save": ["wte"]},
        {"target_modules": ["c_fc"], "modules_to_save": ["lm_head"]},
        {"target_modules": ["c_fc"], "trainable_token_indices": [40, 50]},
        {"target_modules": ["c_fc"], "use_dora": True},
    ],
    ids=str,
)
def test_an_adapter_on_tied_embeddings_has_pefts_values(config, tmp_path_factory, tmp_path):
    base, adapter = saved_causal(tmp_path_factory.getbasetemp(), "gpt2"), tmp_path / "adapter"
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    save_adapter(CAUSAL.from_pretrained(base), tokenizer, adapter, **config)
    theirs = peft.PeftModel.from_pretrained(CAUSAL.from_pretrained(base), adapter)
    expected = library_log_probs(theirs, tokenizer, PROMPT.format(source=SOURCES[0]), ACTIONS)
    for checkpoint in on_each_way_out(adapter, tmp_path, prompt=PROMPT):
        torch.testing.assert_close(log_probs(checkpoint), expected, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["t5", "marian"])
def test_an_adapter_on_an_encoder_decoders_tied_head(name, tmp_path_factory, tmp_path):
    library = Library(saved_model(tmp_path_factory.getbasetemp(), name), name)
    save_adapter(library.model, library.tokenizer, tmp_path / "a", target_modules=["lm_head"])
    for checkpoint in on_each_way_out(tmp_path / "a", tmp_path, pair="de-en"):
        tokenizer = checkpoint.decoder.tokenizer
        ours = log_probs(checkpoint, [*tokenizer.encode(TARGETS[0]), tokenizer.eos_id])
        allowed = tokenizer.action_mask()
        expected = library.logits(SOURCES[0], TARGETS[0])[:, allowed].log_softmax(dim=-1)
        torch.testing.assert_close(ours[:, allowed], expected, atol=1e-4, rtol=0)


def test_a_small_update_survives_the_merging_of_a_bfloat16_run(tmp_path_factory, tmp_path):
    base = saved_causal(tmp_path_factory.getbasetemp(), "llama")
    checkpoint = Checkpoint.load(f"hf:{base}", prompt=PROMPT, lora=2, dtype="bfloat16")
    layer = checkpoint.decoder.model.model.layers[0].mlp.up_proj
    up, down = layer.lora_B["default"].weight, layer.lora_A["default"].weight
    up.data.fill_(1e-4)
    checkpoint.export(tmp_path, merge=True)
    merged = CAUSAL.from_pretrained(tmp_path).model.layers[0].mlp.up_proj.weight
    update = merged.float() - layer.base_layer.weight.float()
    torch.testing.assert_close(update, 2 * up @ down, atol=2e-7, rtol=0)
    assert layer.base_layer.weight.dtype == torch.bfloat16


def test_the_printed_arguments_make_an_adapter_generate_as_we_do(tmp_path_factory, tmp_path, cli):
    base = shutil.copytree(saved_causal(tmp_path_factory.getbasetemp(), "llama"), tmp_path / "base")
    own = {"do_sample": True, "repetition_penalty": 9.0, "no_repeat_ngram_size": 1, "num_beams": 3}
    transformers.GenerationConfig(**own, min_new_tokens=9, eos_token_id=0).save_pretrained(base)
    checkpoint = Checkpoint.load(f"hf:{base}", prompt=PROMPT, lora=2)
    checkpoint.max_length = 12
    checkpoint.save(tmp_path / "saved")
    printed = cli("export", tmp_path / "saved", tmp_path / "adapter").err
    (argument,) = re.findall(r"generation_config=.*?\)", printed)
    options = eval(f"dict({argument})", {"GenerationConfig": transformers.GenerationConfig})

    model = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "adapter")
    for source, expected in zip(SOURCES, Translator(checkpoint).translate(SOURCES), strict=True):
        inputs = tokenizer(PROMPT.format(source=source), return_tensors="pt")
        written = model.generate(**inputs, **options)[0, inputs["input_ids"].shape[1] :]
        assert checkpoint.decoder.tokenizer.decode(written.tolist()) == expected
