"""The adapter against the library's own forward pass, tokenizers and `generate`."""

import copy
import json
import os
import pickle
import re
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from huggingface_models import (
    ARCHITECTURES,
    SOURCES,
    TARGETS,
    VARIANTS,
    Library,
    framing_options,
    saved_model,
)
from mtgym import MtgymError
from mtgym.models import Checkpoint, Sequences
from mtgym.models.huggingface.languages import excludes
from mtgym.models.huggingface.seq2seq import Seq2SeqDecoder
from mtgym.search import Translator, beam_search, sample

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return lambda name: saved_model(tmp_path_factory.getbasetemp(), name)


@pytest.fixture(scope="module", params=VARIANTS)
def opened(request, folder_of):
    """Our checkpoint and the library's model, from one folder."""
    name, folder = request.param, folder_of(request.param)
    return Checkpoint.load(f"hf:{folder}", **framing_options(name)), Library(folder, name), name


def encoded(decoder):
    tokenizer = decoder.tokenizer
    return (
        Sequences.from_lists([tokenizer.encode_source(text) for text in SOURCES]),
        Sequences.from_lists([[*tokenizer.encode(text), tokenizer.eos_id] for text in TARGETS]),
    )


def test_logits_and_gradients_are_the_librarys(opened):
    (checkpoint, library, _), decoder = opened, copy.deepcopy(opened[0].decoder)
    sources, targets = encoded(decoder)
    ours, allowed = decoder.score(sources, targets), decoder.masked_bias.isfinite()
    ours.log_probs.sum().backward()
    for row, ids in enumerate(targets.tolist()):
        theirs = library.logits(SOURCES[row], TARGETS[row])
        own = ours.spread(ours.logits)[row, : len(ids)]
        torch.testing.assert_close(own[:, allowed], theirs[:, allowed], atol=1e-4, rtol=1e-4)
        log_probs = theirs.masked_fill(~allowed, -torch.inf).log_softmax(dim=-1)
        log_probs[range(len(ids)), ids].sum().backward()

    expected = dict(library.model.named_parameters())
    assert expected.keys() == dict(checkpoint.decoder.model.named_parameters()).keys()
    for name, weight in decoder.model.named_parameters():
        if library.model.config.model_type == "marian" and "embed_positions" in name:
            assert weight.grad is None
        else:
            torch.testing.assert_close(weight.grad, expected[name].grad, atol=1e-3, rtol=1e-3)


def test_sampling_and_the_beam_agree_with_teacher_forcing(opened):
    decoder = opened[0].decoder
    sources, caps = encoded(decoder)[0], torch.tensor([9, 2, 5, 3])
    torch.manual_seed(0)
    drawn = sample(decoder, sources, caps, samples=5, temperature=0.5)
    forced = decoder.score(sources, drawn.sequences).at_temperature(0.5)
    torch.testing.assert_close(drawn.log_probs, forced.log_probs, atol=1e-3, rtol=1e-4)
    found = beam_search(decoder, sources, caps, 3)
    totals = decoder.score(sources, found.sequences).log_probs.sum(dim=1)
    torch.testing.assert_close(found.scores.flatten(), totals, atol=1e-3, rtol=1e-4)


def test_dropout_is_on_only_in_training_mode(opened):
    decoder = copy.deepcopy(opened[0].decoder)

    def repeats():
        return torch.equal(*(decoder.score(*encoded(decoder)).log_probs for _ in range(2)))

    assert repeats()
    decoder.train()
    assert not repeats()


def test_an_action_is_masked_if_and_only_if_it_is_no_text(opened):
    tokenizer, library = opened[0].decoder.tokenizer, opened[1].tokenizer
    codes = re.compile(r"__\w+__|\w+_Latn|\w\w_[A-Z]{2}|<.+>|>>.+<<")
    for action, allowed in enumerate(tokenizer.action_mask()):
        name = tokenizer.token(action)
        assert allowed == (action == library.eos_token_id or not codes.fullmatch(name)), name
        assert allowed or tokenizer.decode([action]) == ""
    assert [tokenizer.decode(tokenizer.encode(text)) for text in TARGETS] == TARGETS


@settings(max_examples=15)
@given(parts=st.lists(st.text(max_size=3) | st.sampled_from(["</s>", "<pad>", "__de__", "Hund"])))
def test_no_text_becomes_an_end_token_or_a_masked_action(opened, parts):
    tokenizer, text = opened[0].decoder.tokenizer, " ".join(parts)
    source, target = tokenizer.encode_source(text), tokenizer.encode(text)
    assert not {tokenizer.eos_id, tokenizer.pad_id} & {*source, *target}
    assert tokenizer.action_mask()[target].all()
    assert all(token < tokenizer.source_vocab_size for token in source)


def test_a_checkpoint_needs_no_folder_and_its_export_generates_the_same(opened, tmp_path):
    original, _, name = opened
    changed = Checkpoint(copy.deepcopy(original.decoder), "tatoeba", "de-en", max_length=12)
    optimizer = torch.optim.Adam(changed.decoder.parameters(), lr=0.01, fused=True)
    for _ in range(40):
        optimizer.zero_grad()
        changed.decoder.score(*encoded(changed.decoder)).log_probs.sum().neg().backward()
        optimizer.step()
    expected = Translator(changed).translate(SOURCES)

    changed.save(tmp_path / "saved")
    loaded = Checkpoint.load(tmp_path / "saved")
    assert len(list(loaded.decoder.parameters())) == len(list(changed.decoder.parameters()))
    loaded.export(tmp_path / "export")
    library, again = Library(tmp_path / "export", name), Checkpoint.load(f"hf:{tmp_path}/export")
    assert library.generate(SOURCES) == expected and any(expected)
    assert (again.pair, again.max_length) == ("de-en", 12)
    scores = [each.decoder.score(*encoded(each.decoder)).logits for each in (loaded, again)]
    for logits in scores:
        assert torch.equal(logits, changed.decoder.score(*encoded(changed.decoder)).logits)


def test_a_tokenizer_crosses_to_another_process(opened):
    tokenizer = opened[0].decoder.tokenizer
    sent = pickle.loads(pickle.dumps(tokenizer))
    assert sent.encode_source(SOURCES[0]) == tokenizer.encode_source(SOURCES[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_gpu_translates_as_the_cpu_does(folder_of, name):
    cpu, gpu = (
        Translator.load(f"hf:{folder_of(name)}", pair="de-en", device=device)
        for device in ("cpu", "cuda")
    )
    assert gpu.translate(SOURCES, beam=2) == cpu.translate(SOURCES, beam=2)


def test_the_commands_from_a_folder_to_its_export(cli, folder_of, folder_task, monkeypatch):
    monkeypatch.chdir(folder_task.parent)
    shutil.copytree(folder_of("t5"), "my model")
    task = ("--task", folder_task, "--pair", "de-en")
    training = ("train", "rloo", "--out", "run", "--init", "hf:my model", "--batch-size", 2)
    assert cli(*training, *task, "--steps", 1, "--reward", "chrf", "--max-length", 8).status == 0
    assert json.loads(Path("run/run.json").read_text())["settings"]["prefix"] == (
        "translate German to English: "
    )
    shutil.rmtree("my model")
    assert cli("train", "rloo", "--out", "run", "--resume", "--steps", 2).status == 0

    assert "'translate German to English: '" in cli("export", "run", "exported").err
    lines = "\n".join(SOURCES).encode()
    written = cli("translate", "run", stdin=lines).out
    assert cli("translate", "hf:exported", stdin=lines).out == written and written.strip()
    scores = cli("evaluate", "run", "--json").out
    assert cli("evaluate", "hf:exported", "--task", folder_task, "--json").out == scores

    (block,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/huggingface.md").read_text(), re.DOTALL)
    exec(block.replace("English to German", "German to English"), names := {})
    assert names["translations"] == Translator.load("run").translate(names["sources"])

    before = sorted(Path("exported").iterdir())
    assert "not an empty folder" in cli("export", "run", "exported").err
    assert sorted(Path("exported").iterdir()) == before
    assert "began from --init hf:NAME" in cli("export", "pretrained", "other").err
    assert "are for hf:NAME" in cli("translate", "run", "--prefix", "x").err
    assert "translates de-en, not en-de" in cli("translate", "run", "--pair", "en-de").err


def test_format_1_still_opens(tmp_path):
    """The fixture is the tiny T5 after some `mle` on these four pairs."""
    checkpoint = Checkpoint.load(ROOT / "tests/fixtures/huggingface-format-1.safetensors")
    assert Translator(checkpoint).translate(SOURCES) == TARGETS
    checkpoint.export(tmp_path)
    text = '{"format": 1, "pair": "de-en", "prefix": "to: ", "languages": null, "max_length": 7}'
    (tmp_path / "mtgym.json").write_text("\ufeff" + text + "\r\n", encoding="utf-8")
    opened = Checkpoint.load(f"hf:{tmp_path}")
    prefix = opened.decoder.tokenizer.framing.prefix
    assert (opened.pair, prefix, opened.max_length) == ("de-en", "to: ", 7)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t5", {}, "give --pair"),
        ("t5", {"pair": "xx-yy"}, "No prefix is known for xx-yy"),
        ("t5", {"pair": "de-en", "languages": "de-en"}, "no language tokens"),
        ("m2m100", {}, "needs the direction"),
        ("nllb", {"pair": "it-en"}, "--languages.*deu_Latn"),
        ("marian-multilingual", {}, "--prefix with one of >>en<< >>fr<<"),
    ],
)
def test_an_unclear_direction_is_refused(folder_of, name, options, message):
    with pytest.raises(MtgymError, match=message):
        Checkpoint.load(f"hf:{folder_of(name)}", **options)


@pytest.mark.parametrize("pair", ["en-de", "es-en", "de-fr"])
def test_a_marian_model_of_another_direction_needs_a_prefix(folder_of, pair):
    with pytest.raises(MtgymError, match=f"translates de-en, but the pair is {pair}.*--prefix"):
        Checkpoint.load(f"hf:{folder_of('marian')}", pair=pair)
    assert Checkpoint.load(f"hf:{folder_of('marian')}", pair=pair, prefix="").pair == pair


def test_marians_names_for_languages_and_groups():
    assert all(excludes(declared, "es") for declared in ("de", "deu", "fr+it", "pt_BR", "ceb"))
    assert not any(excludes(each, "es") for each in ("es", "spa", "fr+es", "roa", "mul", None))


def test_a_legacy_nllb_tokenizer_keeps_the_target_language(folder_of):
    legacy, usual = (
        Checkpoint.load(f"hf:{folder_of(name)}", **framing_options(name)).decoder.tokenizer
        for name in ("nllb-legacy", "nllb")
    )
    assert [legacy.token(i) for i in legacy.framing.after_source] == ["</s>", "deu_Latn"]
    assert [legacy.token(i) for i in legacy.framing.before_target] == ["</s>", "eng_Latn"]
    assert legacy.framing.before_target == usual.framing.before_target


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("A pickle ran its code.",)


def test_a_hub_models_bin_is_read_as_tensors_and_sent_to_no_converter(
    folder_of, tmp_path, monkeypatch
):
    """The hub is a folder here, from which the library's lookups are answered."""
    hub, asked = shutil.copytree(folder_of("marian"), tmp_path / "hub"), []
    pickle_the_weights(hub)

    def found(name, file, **_):
        return str(hub / file) if (hub / file).is_file() else None

    def resolving(original):
        return lambda name, *others, **named: original(str(hub), *others, **named)

    for owner, name in [
        (transformers.PreTrainedConfig, "get_config_dict"),
        (transformers.GenerationConfig, "from_pretrained"),
        (transformers.AutoTokenizer, "from_pretrained"),
    ]:
        monkeypatch.setattr(owner, name, resolving(getattr(owner, name)))
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    for name, stand_in in {
        "cached_file": found,
        "has_file": lambda *_, **__: False,
        "is_offline_mode": lambda: False,
        "Thread": lambda **named: asked.append(named),
        "auto_conversion": lambda *given, **_: asked.append(given),
    }.items():
        monkeypatch.setattr(transformers.modeling_utils, name, stand_in)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    ours, same = (Checkpoint.load(f"hf:{each}") for each in ("some/model", folder_of("marian")))
    assert all(map(torch.equal, ours.decoder.parameters(), same.decoder.parameters()))
    assert not asked and "DISABLE_SAFETENSORS_CONVERSION" not in os.environ
    torch.save({"weight": Bomb()}, hub / "pytorch_model.bin")
    with pytest.raises(MtgymError, match="Cannot open hf:some/model"):
        Checkpoint.load("hf:some/model")


def pickle_the_weights(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def lose_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.final_layer_norm.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def writing(name, text):
    return lambda folder: (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (pickle_the_weights, "pickles are never read"),
        (lose_a_weight, "lacks weights.*final_layer_norm"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "has no tokenizer"),
        (shutil.rmtree, "holds no config.json"),
        (writing("model.safetensors", "cut"), "Cannot open"),
        (writing("config.json", '{"model_type": "vit"}'), "type is 'vit'"),
        (writing("mtgym.json", '{"format": 2}'), "Upgrade mtgym"),
        (writing("mtgym.json", '{"format": 1, "prefix": 3}'), "mtgym.json is damaged"),
        (writing("mtgym.json", '{"format": 1, "max_length": 0}'), "mtgym.json is damaged"),
        (writing("mtgym.json", '{"format": 1,'), "mtgym.json is damaged"),
    ],
)
def test_a_faulty_folder_gets_a_message(folder_of, tmp_path, damage, message):
    damage(shutil.copytree(folder_of("t5"), tmp_path / "model"))
    with pytest.raises(MtgymError, match=message):
        Checkpoint.load(f"hf:{tmp_path}/model", pair="de-en")


def test_a_source_beyond_the_models_positions_is_refused(folder_of):
    with pytest.raises(MtgymError, match="reads at most 96"):
        Translator.load(f"hf:{folder_of('bart')}").translate(["Hund " * 100])


def test_a_model_that_we_would_run_wrongly_is_refused(folder_of, monkeypatch):
    monkeypatch.setattr(Seq2SeqDecoder, "_starts", lambda _, rows: torch.full((rows, 2), 7))
    with pytest.raises(MtgymError, match="does not reproduce"):
        Checkpoint.load(f"hf:{folder_of('bart')}")


def test_a_missing_extra_is_named(cli, folder_of, monkeypatch):
    folder = folder_of("t5")
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = cli("translate", f"hf:{folder}", "--pair", "de-en")
    assert result.status == 1 and "pip install 'mtgym[hf]'" in result.err
