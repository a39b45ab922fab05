"""References that no episode can write are counted before training."""

import json

import gymnasium as gym
import pytest

from mtgym import MtgymWarning
from mtgym.data import Dataset

LONG = " ".join("abcdefghijklmnopqrs")  # 19 tokens, and its source's cap is 12


@pytest.fixture
def task(tmp_path):
    rows = [("idiom", LONG), ("fits", LONG[:23]), ("one", "a"), ("two", "b")]
    (tmp_path / "train.tsv").write_text("".join(f"{s}\t{r}\n" for s, r in rows))
    return tmp_path


def test_the_named_cap_is_the_remedy(task, recwarn):
    with pytest.warns(MtgymWarning, match=r"25% of the references \(1 of 4\) exceed.*length 20"):
        gym.make("mtgym/Translation-v0", task=task, tokenizer="words").reset()
    assert len(Dataset(task, tokenizer="words", max_length=20).drawable) == 4
    assert not [each for each in recwarn if "references" in str(each.message)]


def test_check_reward_counts_them_and_strict_fails_on_them(cli, task):
    flags = ["check-reward", "--task", task, "--json", "--tokenizer"]
    result = cli(*flags, "words:1")  # it knows "a" or "b" alone
    found = json.loads(result.out)
    assert (found["references_over_cap"], found["references_unspellable"]) == (0.25, 0.75)
    assert result.status == 0 and "--tokenizer subwords" in result.err
    assert cli(*flags, "words", "--strict").status == 1
    assert cli(*flags, "words", "--strict", "--max-length", 20).status == 0
    assert cli(*flags, "words", "--strict", "--max-length", 20, "--reward", "length").status == 1


def test_a_warm_start_of_another_language_is_warned_about(cli, folder_task, tmp_path):
    flags = ["--task", folder_task, "--pair", "en-de", "--init", "pretrained", "--steps", 1]
    result = cli("train", "mle", *flags, "--out", tmp_path / "run")
    assert "100% of the references (20 of 20) cannot be spelled" in result.err


def test_translate_takes_a_cap(cli):
    whole, cut = (
        cli("translate", "pretrained", *flags, stdin=b"Tengo un perro.\n").out.split()
        for flags in ([], ["--max-length", 2])
    )
    assert cut == whole[:2] != whole
    assert "at least 1" in cli("translate", "pretrained", "--max-length", 0).err
