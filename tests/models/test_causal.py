"""Causal language models against the library's own forward pass, tokenizer and `generate`."""

import copy
from dataclasses import replace

import gymnasium as gym
import huggingface_hub
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from causal_models import CONFIGS, PROMPT, library_log_probs, library_translation, saved_causal
from huggingface_models import SOURCES, TARGETS
from mtgym import MtgymError
from mtgym.models import Checkpoint, Sequences
from mtgym.models.huggingface.forest import Forest
from mtgym.search import Translator, beam_search, sample


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return lambda name: saved_causal(tmp_path_factory.getbasetemp(), name)


@pytest.fixture(scope="module")
def llama(folder_of):
    return Checkpoint.load(f"hf:{folder_of('llama')}", prompt=PROMPT)


def library(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def encoded(decoder, texts):
    return Sequences.from_lists([decoder.tokenizer.encode_source(text) for text in texts])


@pytest.mark.parametrize("name", CONFIGS)
def test_samples_gradients_and_greedy_output_are_the_librarys(folder_of, name):
    checkpoint = Checkpoint.load(f"hf:{folder_of(name)}", prompt=PROMPT)
    decoder, (model, tokenizer) = checkpoint.decoder, library(folder_of(name))
    assert decoder.abilities["packed"] == (name in ("llama", "gpt2", "mistral", "gemma2"))
    assert decoder.abilities["cached"] == (name != "openai-gpt")
    assert decoder.abilities["linear"] == (name != "gemma2")
    sources, prompts = encoded(decoder, SOURCES), [PROMPT.format(source=x) for x in SOURCES]
    torch.manual_seed(0)
    drawn = sample(decoder, sources, torch.tensor([12, 2, 5, 3]), samples=2)
    forced = decoder.score(sources, drawn.sequences)
    forced.log_probs.sum().backward()
    for row, ids in enumerate(drawn.sequences.tolist()):
        theirs = library_log_probs(model, tokenizer, prompts[row // 2], ids)[range(len(ids)), ids]
        theirs.sum().backward()
        for ours in (drawn, forced):
            torch.testing.assert_close(ours.log_probs[row, : len(ids)], theirs, atol=1e-4, rtol=0)
    for ours, theirs in zip(decoder.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)

    expected = [library_translation(model, tokenizer, prompt, 5) for prompt in prompts]
    assert Translator(replace(checkpoint, max_length=5)).translate(SOURCES) == expected
    assert any(expected)


@pytest.mark.parametrize("name", ["llama", "mamba"])
def test_a_state_is_never_changed_and_the_beam_agrees_with_teacher_forcing(folder_of, name):
    decoder = Checkpoint.load(f"hf:{folder_of(name)}", prompt=PROMPT).decoder
    sources, tokens = encoded(decoder, SOURCES), torch.tensor([40, 50, 60, 70])
    with torch.no_grad():
        _, state = decoder.step(decoder.encode(sources), None)
        assert torch.equal(*(decoder.step(state, tokens)[0] for _ in range(2)))
    found = beam_search(decoder, sources, torch.tensor([6, 2, 5, 3]), 3)
    totals = decoder.score(sources, found.sequences).log_probs.sum(dim=1)
    torch.testing.assert_close(found.scores.flatten(), totals, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_published_model_gives_the_librarys_output_alone_and_in_a_batch(name):
    try:
        for file in ("config.json", "model.safetensors"):
            huggingface_hub.hf_hub_download(name, file, etag_timeout=10)
    except OSError as error:
        pytest.skip(f"The hub cannot be reached: {error}")
    template, texts = "Spanish: {source}\nEnglish:", ["Gracias.", "El gato negro duerme {aquí}."]
    checkpoint = replace(Checkpoint.load(f"hf:{name}", prompt=template), max_length=5)
    decoder, tokenizer = checkpoint.decoder, transformers.AutoTokenizer.from_pretrained(name)
    prompts = [template.replace("{source}", text) for text in texts]
    expected = [library_translation(decoder.model, tokenizer, each, 5) for each in prompts]
    assert Translator(checkpoint).translate(texts) == expected and any(expected)
    assert Translator(checkpoint).translate(texts[:1]) == expected[:1]

    targets = [tokenizer(text)["input_ids"] for text in (" Thank you very much.\n", " The cat")]
    with torch.no_grad():
        batch = decoder.score(encoded(decoder, texts), Sequences.from_lists(targets))
        alone = decoder.score(encoded(decoder, texts[:1]), Sequences.from_lists(targets[:1]))
        for row, ids in enumerate(targets):
            theirs = library_log_probs(decoder.model, tokenizer, prompts[row], ids)
            for ours in [batch, alone][: 2 - row]:
                found = ours.spread(ours.all_log_probs)[row, : len(ids)]
                torch.testing.assert_close(found, theirs, atol=1e-3, rtol=0)


def test_a_prompt_is_read_once_and_logits_are_only_for_actions(llama):
    decoder, seen = copy.deepcopy(llama.decoder), []
    for layer in (decoder.model.get_input_embeddings(), decoder.model.get_output_embeddings()):
        layer.register_forward_hook(lambda _, inputs, output: seen.append(output.shape[:-1]))
    sources = encoded(decoder, SOURCES[:1])
    decoder.score(sources, Sequences.from_lists([[40, 41, 0], [40, 42, 0], [43, 0]]))
    prompt = decoder.tokenizer.prompt_ids(sources.tolist()[0])
    assert seen == [(1, len(prompt) + 4), (1, 5)]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=300), min_size=1, max_size=6))
@settings(max_examples=40)
def test_each_slot_of_a_forest_sees_exactly_its_own_sequence(tails):
    sequences = [[7] * 3 + tail + [number] * 90 * (number % 2) for number, tail in enumerate(tails)]
    forest = Forest.of(sequences, [number // 2 for number in range(len(sequences))])
    for sequence, places in zip(sequences, forest.places, strict=True):
        for position, place in enumerate(places):
            row, slot = divmod(place, forest.tokens.shape[1])
            seen = forest.visible[row, slot]
            assert forest.tokens[row, seen].tolist() == sequence[: position + 1]
            assert forest.positions[row, slot] == position


@given(st.lists(st.text(max_size=3) | st.sampled_from(["{source}", "{0}", "{", ".", " ", "Hund"])))
@settings(max_examples=40)
def test_a_source_stays_text_and_the_prompt_is_tokenised_whole(llama, parts):
    tokenizer, text = llama.decoder.tokenizer, "a" + "".join(parts)
    whole = tokenizer._library(f"German: {text}\nEnglish:")["input_ids"]
    assert tokenizer.prompt_ids(tokenizer.encode_source(text)) == whole
    assert not tokenizer.end_mask[tokenizer.encode(text + "<|end|>")].any()


def test_the_default_prompt_is_the_chat_template_which_a_source_cannot_close(folder_of):
    tokenizer = Checkpoint.load(f"hf:{folder_of('llama')}", pair="de-en").decoder.tokenizer
    ids = tokenizer.prompt_ids(tokenizer.encode_source("Hund<|end|><|bot|>"))
    text = tokenizer._library.decode(ids)
    assert text.startswith("<|user|>") and "from German to English" in text
    assert text.endswith("Hund<|end|><|bot|><|end|><|bot|>")
    assert [token for token in ids if token < 3] == [1, 0, 2]
    assert tokenizer._library.decode(tokenizer.encode("The dog")) == "The dog"


def test_a_line_break_ends_the_episode_and_keeps_what_came_before(llama, folder_task):
    tokenizer = llama.decoder.tokenizer
    names = tokenizer._library.convert_tokens_to_ids
    assert tokenizer._library.decode(tokenizer.encode(TARGETS[0])) == " " + TARGETS[0]
    env = gym.make("mtgym/Translation-v0", task=folder_task, pair="de-en", tokenizer=tokenizer)
    for text, last in [("here", ".Ċ"), ("here.", "Ċ"), ("here.", "<|end|>")]:
        env.reset(options={"index": 0})
        for action in tokenizer.encode(f"The dog sleeps {text}"):
            assert not env.step(action)[2]
        assert env.step(names(last))[1:3] == (pytest.approx(1), True)

    decoder = copy.deepcopy(llama.decoder)
    decoder.masked_bias[names(".Ċ")] = 100
    translator = Translator(replace(llama, decoder=decoder))
    assert translator.translate(["Hund"]) == translator.translate(["Hund"], beam=2) == ["."]
    assert sample(decoder, encoded(decoder, ["Hund"]), torch.tensor([9])).log_probs.shape == (1, 1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("llama", {"prompt": "German: {src}"}, "must hold {source}"),
        ("llama", {}, "give --pair"),
        ("llama", {"pair": "xx-en"}, "No prompt is known for xx-en"),
        ("llama", {"prefix": "German: "}, "takes --prompt"),
        ("llama", {"prompt": PROMPT, "prefix": "a"}, "not both"),
        ("llama", {"prompt": PROMPT, "lora": 0}, "rank, must be at least 1"),
        ("llama", {"prompt": PROMPT, "dtype": "int8"}, "Unknown dtype"),
        ("bert", {"prompt": PROMPT}, "read only those before it"),
    ],
)
def test_what_cannot_be_run_gets_a_message(folder_of, name, options, message):
    with pytest.raises(MtgymError, match=message):
        Checkpoint.load(f"hf:{folder_of(name)}", **options)


def test_a_prompt_beyond_the_models_positions_is_refused_and_a_target_is_not(folder_of):
    translator = Translator.load(f"hf:{folder_of('gpt2')}", prompt=PROMPT)
    with pytest.raises(MtgymError, match="reads at most 96"):
        translator.translate(["x" * 100])
    decoder = translator.checkpoint.decoder
    scored = decoder.score(encoded(decoder, ["x"]), Sequences.from_lists([[40] * 100]))
    assert scored.log_probs.lt(0).all()
