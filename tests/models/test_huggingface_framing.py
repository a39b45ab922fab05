"""Where a model's configuration, its tokenizer and our framing could disagree."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing

from causal_models import PROMPT, saved_causal
from huggingface_models import SOURCES, Library, saved_model
from mtgym import MtgymError
from mtgym.models import Checkpoint
from mtgym.search import Translator

_USER = "{% for each in messages %}<|user|>{{ each.content }}{% endfor %}<|bot|>"


@pytest.fixture
def changed(tmp_path_factory, tmp_path):
    """Return `hf:DIR` for a copy of a tiny model, with these keys in its JSON files."""

    def change(name, **files):
        saved = saved_causal if name in ("llama", "gpt2") else saved_model
        folder = shutil.copytree(saved(tmp_path_factory.getbasetemp(), name), tmp_path / name)
        for file, keys in files.items():
            path = folder / f"{file}.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | keys))
        return f"hf:{folder}"

    return change


@pytest.fixture
def chat(changed):
    """Return a language model with this template, whose tokenizer puts <|end|> before a text."""

    def with_template(template=_USER):
        run = changed("llama")
        library = transformers.AutoTokenizer.from_pretrained(run[3:])
        library.chat_template, library.pad_token = template, "<|user|>"
        library.backend_tokenizer.post_processor = TemplateProcessing(
            single="<|end|> $A", special_tokens=[("<|end|>", 0)]
        )
        library.save_pretrained(run[3:])
        return run, library

    return with_template


def framing_of(run, **options):
    return Checkpoint.load(run, **options).decoder.tokenizer.framing


def prompt_ids(run, **options):
    tokenizer = Checkpoint.load(run, **options).decoder.tokenizer
    return tokenizer.prompt_ids(tokenizer.encode_source("Hund"))


@pytest.mark.parametrize("head", ["", "<|user|>", "<|end|>"])
def test_a_prompt_has_one_start_token_here_and_in_its_export(chat, head, tmp_path):
    (run, library), prompt = chat(), head + PROMPT
    expected = library(prompt.removeprefix("<|end|>").format(source="Hund"))["input_ids"]
    assert prompt_ids(run, prompt=prompt) == expected and expected[0] == 0
    Checkpoint.load(run, prompt=prompt).export(tmp_path / "export")
    assert prompt_ids(f"hf:{tmp_path}/export") == expected


def test_an_older_export_keeps_the_prompt_that_it_was_trained_with(chat, tmp_path):
    (run, library), prompt = chat(), "<|user|>{source}<|bot|>"
    noted = {"format": 1, "pair": "de-en", "prefix": "", "languages": None, "prompt": prompt}
    (tmp_path / "llama/mtgym.json").write_text(json.dumps(noted))
    assert prompt_ids(run) == library(prompt.format(source="Hund"))["input_ids"][1:]


@pytest.mark.parametrize("head", ["", "<|end|>", "User: "])
def test_a_chat_template_decides_on_the_start_token(chat, head):
    run, library = chat(head + _USER)
    prompt = framing_of(run, pair="de-en").prompt
    asked = prompt.partition("<|user|>")[2].removesuffix("<|bot|>").format(source="Hund")
    expected = library.apply_chat_template([{"role": "user", "content": asked}])["input_ids"]
    assert prompt_ids(run, pair="de-en") == prompt_ids(run, pair="de-en", prompt=prompt) == expected


def test_a_chat_template_sees_a_fixed_date(chat):
    today = "{% if strftime_now is defined %}{% set d = strftime_now('%d %b %Y') %}{% endif %}"
    run, _ = chat(today + "{{ '' + d }}" + _USER)
    assert framing_of(run, pair="de-en").prompt.startswith("26 Jul 2024<|user|>")


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ("<think>\n", "<think></think>"),
        ("[THINK]", "[THINK][/THINK]"),
        ("<think>\n\n</think>\n\n", "<think></think>"),
    ],
)
def test_a_block_of_reasoning_is_closed_once(chat, tail, expected):
    prompt = framing_of(chat(_USER + tail + "{{ '' }}")[0], pair="de-en").prompt
    assert prompt.partition("<|bot|>")[2].replace("\n", "") == expected


@pytest.mark.parametrize(
    ("name", "pair", "expected"),
    [
        ("nllb", "de-en", "deu_Latn-eng_Latn"),
        ("mbart", "deu-en_US", "de_DE-en_XX"),
        ("m2m100", "pt_BR-zh_CN", "pt-zh"),
        ("m2m100", "en-zh_TW", None),
        ("mbart", "en-zh_Hant", None),
        ("m2m100", "en-sr_Latn", None),
    ],
)
def test_a_language_token_is_of_the_pairs_script(changed, name, pair, expected):
    if expected:
        assert framing_of(changed(name), pair=pair).languages == expected
    else:
        with pytest.raises(MtgymError, match="--languages"):
            framing_of(changed(name), pair=pair)


def test_a_prompt_names_the_region_and_the_script(changed):
    prompt = framing_of(changed("llama"), pair="pt_BR-zh_Hant").prompt
    assert "from Portuguese (Brazil) to Chinese (Traditional)" in prompt


def test_marians_token_is_found_under_another_code(changed):
    assert framing_of(changed("marian-multilingual"), pair="deu-eng_US").prefix == ">>en<< "


def test_t5_gets_the_prefix_of_its_configuration_and_no_other_direction(changed):
    tasks = {"translation_de_to_en": {"prefix": "into English: "}}
    run = changed("t5", config={"task_specific_params": tasks})
    assert framing_of(run, pair="deu-en_GB").prefix == "into English: "
    with pytest.raises(MtgymError, match=r"translation_de_to_en, and not en-de.*--prefix"):
        framing_of(run, pair="en-de")
    assert framing_of(run, pair="en-de", prefix="back: ").prefix == "back: "


def test_t5_gets_the_one_prefix_that_its_configuration_states(changed):
    assert framing_of(changed("t5", config={"prefix": "de2en: "}), pair="de-en").prefix == "de2en: "


def test_an_export_that_cannot_be_told_a_direction_keeps_its_own(changed, tmp_path):
    Checkpoint.load(changed("bart"), pair="de-en").export(tmp_path / "export")
    with pytest.raises(MtgymError, match=r"translates de-en, not en-de.*--prefix"):
        Checkpoint.load(f"hf:{tmp_path}/export", pair="en-de")
    assert Checkpoint.load(f"hf:{tmp_path}/export", pair="en-de", prefix="").pair == "en-de"


@pytest.mark.parametrize("name", ["t5", "llama"])
def test_a_limit_that_only_the_tokenizer_states_holds(changed, name):
    run = changed(name, tokenizer_config={"model_max_length": 60})
    with pytest.raises(MtgymError, match="reads at most 60"):
        Translator.load(run, prompt=PROMPT).translate(["Hund " * 70])


@pytest.mark.parametrize("name", ["bart", "gpt2"])
def test_a_translation_is_cut_where_the_models_positions_end(changed, name):
    checkpoint = replace(Checkpoint.load(changed(name), prompt="{source}"), max_length=200)
    translator, tokenizer = Translator(checkpoint), checkpoint.decoder.tokenizer
    checkpoint.decoder.masked_bias[tokenizer.end_mask] = -torch.inf
    ((_, sources, caps),) = translator.batches(SOURCES[:1], 1)
    # BART's decoder begins with two tokens. The last action is written, and never read.
    assert caps.item() == 96 + 1 - (2 if name == "bart" else sources.lengths.item())
    assert translator.translate(SOURCES[:1]) != [""]


def test_an_end_token_that_the_model_does_not_share_is_refused(changed):
    with pytest.raises(MtgymError, match="with the id 7, and its tokenizer with 1"):
        Checkpoint.load(changed("t5", generation_config={"eos_token_id": 7}), pair="de-en")


def test_an_encoder_decoder_stops_at_each_of_its_end_tokens(changed):
    run = changed("t5")
    library = Library(run[3:], "t5")
    batch = library.tokenizer(library.prefix + SOURCES[0], return_tensors="pt")
    first = library.model.generate(**batch, max_new_tokens=1)[0, 1].item()
    library.model.generation_config.eos_token_id = [1, first]
    library.model.save_pretrained(run[3:])
    assert Translator.load(run, pair="de-en").translate(SOURCES[:1]) == library.generate(
        SOURCES[:1]
    )
