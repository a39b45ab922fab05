"""Runs with LoRA, against peft: what is saved, copied and exported, and every method."""

import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers

from causal_models import PROMPT, library_log_probs, library_translation, saved_causal
from huggingface_models import SOURCES, TARGETS, Library, saved_model
from mtgym import MtgymError
from mtgym.models import Checkpoint, Sequences
from mtgym.search import Translator
from mtgym.training import RunSettings, load_method, method_names, train
from mtgym.training.runs.loaded_run import load_run
from run_outcomes import untimed

pytestmark = pytest.mark.filterwarnings("ignore::mtgym.MtgymWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "causal-format-1"
ACTIONS = [40, 50, 60, 0]


@pytest.fixture
def settings(tmp_path_factory, tmp_path, folder_task):
    # A random model earns no BLEU, so this pays each text an arbitrary amount.
    (tmp_path / "paid.py").write_text(
        "import zlib\n"
        "def reward(source, hypothesis, references):\n"
        "    return zlib.crc32(hypothesis.encode()) / 2**32\n"
    )
    return RunSettings(
        init=f"hf:{saved_causal(tmp_path_factory.getbasetemp(), 'llama', layers=1)}",
        prompt=PROMPT,
        lora=2,
        task=str(folder_task),
        pair="de-en",
        reward=f"{tmp_path}/paid.py:reward",
        max_length=3,
        steps=2,
        evaluations=2,
    )


def small(name, **others):
    kind, wanted = load_method(name), {"batch_size": 3, "beam": 2, "lr": 0.02} | others
    known = {each.name for each in fields(kind) if each.init}
    return kind(**{key: value for key, value in wanted.items() if key in known})


def adapted(folder, **options):
    """With an adapter that does something."""
    checkpoint = Checkpoint.load(f"hf:{folder}", pair="de-en", lora=2, **options)
    generator = torch.Generator().manual_seed(0)
    for weight in checkpoint.decoder.parameters():
        weight.data.copy_(0.2 * torch.randn(weight.shape, generator=generator))
    return replace(checkpoint, max_length=5)


def log_probs(decoder, actions=ACTIONS):
    source = Sequences.from_lists([decoder.tokenizer.encode_source(SOURCES[0])])
    return decoder.score(source, Sequences.from_lists([actions])).all_log_probs


def library(model, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return library_log_probs(model, tokenizer, PROMPT.format(source=SOURCES[0]), ACTIONS)


def saved_weights(run):
    tensors = safetensors.torch.load_file(run.last)
    return {key: each for key, each in tensors.items() if key.startswith("/decoder/weights/")}


@pytest.mark.parametrize("name", method_names())
def test_every_method_takes_steps_and_resumes(name, settings, tmp_path):
    def keep_step_1(record):
        if record["steps"] == 1:
            shutil.copytree(tmp_path / "whole", tmp_path / "cut")

    whole = train(small(name), tmp_path / "whole", settings, on_step=keep_step_1)
    resumed = train(small(name), tmp_path / "cut", settings, resume=True)
    assert untimed(resumed) == untimed(whole) and whole.metrics()[-1]["episodes"] > 0
    weights = saved_weights(resumed)
    torch.testing.assert_close(weights, saved_weights(whole), atol=0, rtol=0)
    assert all("lora_" in key for key in weights)
    moved = any(weight.any() for key, weight in weights.items() if "lora_B" in key)
    assert moved == (load_method(name).family != "log-linear")


def test_the_kl_reference_is_the_base_itself_with_the_adapter_off(settings, tmp_path):
    run = train(small("grpo", kl=0.1), tmp_path / "run", settings)
    loaded = load_run(run.path, reward="bleu")
    policy, reference = loaded.context.decoder, loaded.method.warm_start
    with policy.peft_model.disable_adapter():
        without = log_probs(policy)
    torch.testing.assert_close(log_probs(reference), without)
    assert (log_probs(policy) - without).abs().max() > 1e-3 and run.metrics()[-1]["kl"] > 0
    theirs = dict(reference.model.named_parameters())
    for name, weight in policy.model.named_parameters():
        assert (weight.data_ptr() == theirs[name].data_ptr()) == ("lora_" not in name)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_an_export_is_an_adapter_for_peft_or_merged_weights(name, tmp_path_factory, tmp_path, cli):
    base, kind = (
        saved_causal(tmp_path_factory.getbasetemp(), name),
        transformers.AutoModelForCausalLM,
    )
    adapted(base, prompt=PROMPT).save(saved := tmp_path / "saved.safetensors")
    checkpoint, adapter, merged = Checkpoint.load(saved), tmp_path / "adapter", tmp_path / "merged"
    assert repr(PROMPT) in cli("export", saved, adapter).err
    checkpoint.export(merged, merge=True)

    ours, plain = log_probs(checkpoint.decoder), kind.from_pretrained(base)
    assert (ours - library(plain, base)).abs().max() > 0.1
    theirs = peft.PeftModel.from_pretrained(plain, adapter, is_trainable=True).eval()
    for model in (theirs, kind.from_pretrained(merged)):
        torch.testing.assert_close(ours, library(model, adapter), atol=1e-4, rtol=0)
    for folder in (adapter, merged):
        again = Checkpoint.load(f"hf:{folder}").decoder
        torch.testing.assert_close(log_probs(again), ours, atol=1e-4, rtol=0)

    trained = [each for each in theirs.parameters() if each.requires_grad]
    torch.testing.assert_close(
        torch.autograd.grad(ours[:, 7].sum(), list(checkpoint.decoder.parameters())),
        torch.autograd.grad(library(theirs, adapter)[:, 7].sum(), trained),
        atol=1e-4,
        rtol=1e-3,
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(adapter)
    expected = [library_translation(theirs, tokenizer, PROMPT.format(source=x), 5) for x in SOURCES]
    assert Translator(checkpoint).translate(SOURCES) == expected


@pytest.mark.parametrize("name", ["t5", "marian", "mbart"])
def test_an_encoder_decoder_takes_an_adapter_too(name, tmp_path_factory, tmp_path):
    base = saved_model(tmp_path_factory.getbasetemp(), name)
    adapted(base).save(tmp_path / "saved.safetensors")
    checkpoint, theirs = Checkpoint.load(tmp_path / "saved.safetensors"), Library(base, name)
    before = theirs.logits(SOURCES[0], TARGETS[0])
    checkpoint.export(tmp_path / "adapter")
    peft.PeftModel.from_pretrained(theirs.model, tmp_path / "adapter")  # adapts it in place
    decoder, tokenizer = checkpoint.decoder, checkpoint.decoder.tokenizer
    ours = log_probs(decoder, [*tokenizer.encode(TARGETS[0]), tokenizer.eos_id])
    allowed, after = tokenizer.action_mask(), theirs.logits(SOURCES[0], TARGETS[0])
    expected = after[:, allowed].log_softmax(dim=-1)
    torch.testing.assert_close(ours[:, allowed], expected, atol=1e-4, rtol=1e-4)
    assert (after - before).abs().max() > 0.01


def test_a_base_that_is_missing_or_has_changed_gets_a_message(tmp_path_factory, tmp_path):
    root = tmp_path_factory.getbasetemp()
    base = shutil.copytree(saved_causal(root, "llama"), tmp_path / "base")
    checkpoint, saved = adapted(base, prompt=PROMPT), tmp_path / "saved.safetensors"
    checkpoint.save(saved)
    checkpoint.export(tmp_path / "adapter")
    adapted(tmp_path / "adapter").save(on_top := tmp_path / "on-top.safetensors")
    other = saved_causal(root, "llama", seed=1) / "model.safetensors"
    for change, message in [
        (lambda: shutil.copy(other, base), "has changed since the adapter was trained"),
        (lambda: shutil.rmtree(base), "is missing"),
    ]:
        change()
        for run in (saved, f"hf:{tmp_path}/adapter", on_top):
            with pytest.raises(MtgymError, match=f"^The base model {base} {message}"):
                Checkpoint.load(run)


def test_an_adapter_on_an_adapter_is_exported_only_merged(tmp_path_factory, tmp_path):
    base = saved_causal(tmp_path_factory.getbasetemp(), "llama")
    adapted(base, prompt=PROMPT).export(tmp_path / "first")
    second = adapted(tmp_path / "first")
    with pytest.raises(MtgymError, match="Add --merge"):
        second.export(tmp_path / "second")
    second.export(tmp_path / "second", merge=True)
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "second")
    torch.testing.assert_close(log_probs(second.decoder), library(merged, base), atol=1e-4, rtol=0)


def test_a_base_in_bfloat16_has_an_adapter_in_float32(settings, tmp_path):
    run = train(small("grpo"), tmp_path / "run", replace(settings, dtype="bfloat16"))
    decoder = Checkpoint.load(run.last).decoder
    assert decoder.model.get_input_embeddings().weight.dtype == torch.bfloat16
    assert {each.dtype for each in decoder.parameters()} == {torch.float32}
    assert run.metrics()[-1]["grad_norm"] > 0 and run.metrics()[-1]["approx_kl"] < 0.01


def test_the_flags_of_a_run(settings, tmp_path, cli):
    out, typed = tmp_path / "run", PROMPT.replace("\n", "\\n")
    task = "--task", settings.task, "--pair", "de-en", "--max-length", 3, "--evaluations", 1
    start = "train", "grpo", "--out", out, *task, "--batch-size", 2, "--init", settings.init
    for flags, message in [
        (["--prompt", "German:"], "must hold {source}"),
        (["--dtype", "bfloat16"], "Add --lora"),
        (["--lora", 2, "--init", "none"], "are for hf:NAME"),
    ]:
        assert message in cli(*start, *flags).err and not out.exists()
    assert cli(*start, "--prompt", typed, "--lora", 2, "--steps", 1).status == 0
    assert cli(*start, "--prompt", typed, "--steps", 2, "--resume").status == 0
    assert "lora = 4" in cli(*start, "--lora", 4, "--steps", 3, "--resume").err
    assert json.loads((out / "run.json").read_text())["settings"]["prompt"] == PROMPT

    further = replace(settings, init=str(out), prompt=None, lora=None, steps=1)
    assert Checkpoint.load(train(small("mle"), tmp_path / "next", further).last).decoder.lora


@pytest.mark.parametrize("name", ["whole", "lora"])
def test_format_1_still_opens(name, monkeypatch):
    monkeypatch.chdir(FIXTURES)  # the adapter names its base by a relative path
    model = transformers.AutoModelForCausalLM.from_pretrained("base")
    if name == "lora":
        model = peft.PeftModel.from_pretrained(model, "adapter")
        exported = Checkpoint.load("hf:adapter").decoder
        torch.testing.assert_close(log_probs(exported), library(model, "base"), atol=1e-4, rtol=0)
    decoder = Checkpoint.load(f"{name}.safetensors").decoder
    torch.testing.assert_close(log_probs(decoder), library(model, "base"), atol=1e-4, rtol=0)
