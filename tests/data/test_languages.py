import json

import pytest

from mtgym import MtgymError
from mtgym.data import load_task
from mtgym.data.languages import pair_name


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("DE-en", "de-en"),
        ("src-target", "src-target"),
        ("eng_Latn-deu_Latn", "eng_latn-deu_latn"),
        *((typed, "en-pt_br") for typed in ("en-pt-BR", "en-pt_BR", "en-pt-br", "EN-PT-BR")),
        *((typed, "pt_br-en") for typed in ("pt-BR-en", "pt-br-en")),
        ("pt-BR-pt-PT", "pt_br-pt_pt"),
        ("pt-pt-BR", "pt-pt_br"),
        ("zh-Hant-TW-en", "zh_hant_tw-en"),
        ("en-zh-Hans", "en-zh_hans"),
        ("es-419-en", "es_419-en"),
        ("en-CA-es", "en_ca-es"),
        ("en-ca-ES", "en-ca_es"),
        ("ca-valencia-es", "ca_valencia-es"),
    ],
)
def test_a_pair_has_one_name(typed, name):
    assert pair_name(typed) == pair_name(name) == name


@pytest.mark.parametrize("typed", ["de", "de-", "-en", "de--en", "de-de", "pt-BR-pt_br", "a-b-c"])
def test_what_is_no_pair_is_refused(typed):
    with pytest.raises(MtgymError, match="A pair names two languages"):
        pair_name(typed)


def test_an_ambiguous_pair_gets_its_spellings():
    with pytest.raises(MtgymError, match="could mean en-ca_es or en_ca-es"):
        pair_name("en-ca-es")


@pytest.mark.parametrize("code", ["pt-BR", "pt_BR", "pt-br"])
@pytest.mark.filterwarnings("error")
def test_a_regional_language_names_files_keys_and_columns(tmp_path, code):
    files = {
        f"train.en-{code}.en": "bus",
        f"train.en-{code}.{code}": "ônibus",
        f"train.en-{code}.pt-PT": "autocarro",
        "dev.jsonl": json.dumps({"translation": {"en": "bus", code: "ônibus", "pt": "autocarro"}}),
        "test.tsv": f"en\t{code}\nbus\tônibus",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    task = load_task(tmp_path, "en-pt-BR")
    for split in ("train", f"train.en-{code}", "warmup", "dev", "test"):
        assert (task.split(split).sources, task.split(split).references) == (["bus"], [("ônibus",)])


def test_of_two_directions_the_pairs_own_is_the_split(tmp_path):
    for direction in ("de-en", "en-de"):
        for language in ("de", "en"):
            (tmp_path / f"test.{direction}.{language}").write_text(f"{direction} {language}")
    (tmp_path / "test.de-en.de.xz").write_text("the archive that it came from")
    assert load_task(tmp_path, "de-en").split("test").sources == ["de-en de"]
    assert load_task(tmp_path, "en-de").split("test").sources == ["en-de en"]
    assert load_task(tmp_path, "de-en").split("test.en-de").sources == ["en-de de"]


def test_translate_takes_the_pair_as_it_was_typed_for_training(cli, tmp_path):
    (tmp_path / "train.en").write_text("a dog\n")
    (tmp_path / "train.pt-BR").write_text("um cachorro\n")
    run, flags = tmp_path / "run", ["--steps", 1, "--batch-size", 1, "--tokenizer", "words"]
    cli("train", "mle", "--task", tmp_path, "--pair", "en-pt-BR", "--out", run, *flags)
    result = cli("translate", run, "--pair", "en-pt-BR", stdin=b"a dog\n")
    assert (result.status, result.out.count("\n")) == (0, 1)
    assert "not en-pt-PT" in cli("translate", run, "--pair", "en-pt-PT").err
