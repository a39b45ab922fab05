"""An environment takes a tokenizer of transformers, whose ids are then its actions."""

import warnings

import gymnasium as gym
import pytest
import tokenizers
import transformers

from huggingface_models import SOURCES, TARGETS, saved_model
from mtgym import MtgymError
from mtgym.training import RunSettings, train


def play(library, folder):
    rows = (f"{source}\t{target}\n" for source, target in zip(SOURCES, TARGETS, strict=True))
    (folder / "train.tsv").write_text("".join(rows), encoding="utf-8")
    env = gym.make(
        "mtgym/Translation-v0", task=folder, pair="de-en", tokenizer=library, max_length=40
    )
    observation, _ = env.reset(options={"index": 0})
    source = observation["source"][: observation["source_length"][0]].tolist()
    assert source == library(SOURCES[0], add_special_tokens=False)["input_ids"]
    if getattr(library, "tgt_lang", "") is None:
        library.tgt_lang = library.src_lang
    for action in library(text_target=TARGETS[0], add_special_tokens=False)["input_ids"]:
        assert not env.step(action)[2]
    return env.step(library.eos_token_id)[1:3]


@pytest.mark.parametrize("name", ["t5", "marian-two-vocabularies", "m2m100", "nllb"])
def test_writing_the_reference_in_its_ids_earns_the_whole_reward(name, tmp_path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sacremoses")
        library = transformers.AutoTokenizer.from_pretrained(saved_model(tmp_path, name))
    assert play(library, tmp_path) == (pytest.approx(1), True)


def test_what_a_tokenizer_lacks_is_named(tmp_path):
    bare = tokenizers.ByteLevelBPETokenizer()
    bare.train_from_iterator(TARGETS, show_progress=False, special_tokens=["<end>"])
    with pytest.raises(MtgymError, match=r"a tokenizer of transformers.*Got a tokenizers"):
        play(bare, tmp_path)
    library = transformers.PreTrainedTokenizerFast(tokenizer_object=bare._tokenizer)
    with pytest.raises(MtgymError, match="needs an end token"):
        play(library, tmp_path)
    with pytest.raises(MtgymError, match="--init hf:NAME"):
        train("mle", tmp_path / "run", RunSettings(task="tiny", tokenizer=library))
    library.eos_token = "<end>"  # like GPT-2's, it has no padding
    assert play(library, tmp_path) == (pytest.approx(1), True)
