"""References that no episode can write are counted before training."""

import json
import re

import gymnasium as gym
import pytest

from mtgym import MtgymWarning
from mtgym.data import Dataset

LONG = " ".join("abcdefghijklmnopqrs")  # 19 tokens


@pytest.fixture
def task(tmp_path):
    rows = [("idiom", LONG), ("fits", LONG[:23]), ("one", "a"), ("two", "b")]
    (tmp_path / "train.tsv").write_text("".join(f"{s}\t{r}\n" for s, r in rows))
    return tmp_path


def test_the_named_cap_is_the_remedy(task, recwarn):
    with pytest.warns(MtgymWarning, match=r"25% of the references \(1 of 4\) exceed.*length 20"):
        gym.make("mtgym/Translation-v0", task=task, tokenizer="words", max_length=12).reset()
    assert len(Dataset(task, tokenizer="words", max_length=20).drawable) == 4
    assert not [each for each in recwarn if "references" in str(each.message)]


def test_check_reward_counts_them_and_strict_fails_on_them(cli, task):
    flags = ["check-reward", "--task", task, "--json", "--tokenizer"]
    result = cli(*flags, "words:1", "--max-length", 12)  # it knows "a" or "b" alone
    found = json.loads(result.out)
    assert (found["references_over_cap"], found["references_unspellable"]) == (0.25, 0.75)
    assert result.status == 0 and "--tokenizer subwords" in result.err
    assert cli(*flags, "words", "--strict", "--max-length", 12).status == 1
    assert cli(*flags, "words", "--strict", "--max-length", 20).status == 0
    assert cli(*flags, "words", "--strict", "--max-length", 20, "--reward", "length").status == 1


def write_split(folder, name, rows):
    (folder / f"{name}.tsv").write_text("".join(f"{s}\t{r}\n" for s, r in rows))


def test_the_cap_follows_the_ratio_of_tokens_in_train_alone(tmp_path):
    def rows(name, ratio):
        return [(f"{name}{n} " + "x " * n, "y " * (n + 1) * ratio) for n in range(1, 20)]

    write_split(tmp_path, "train", rows("a", 5))
    write_split(tmp_path, "test", rows("b", 9))
    test = Dataset(tmp_path, split="test", tokenizer="words")
    assert test.caps.tolist() == (5 * test.source_lengths + 10).tolist()
    older = Dataset(tmp_path, tokenizer="words", length_ratio=2)
    assert older.caps.tolist() == (2 * older.source_lengths + 10).tolist()


def test_the_bundled_task_keeps_its_caps_and_its_draws():
    dataset = Dataset(split="warmup")
    assert dataset.length_ratio == 2 and len(dataset.drawable) == len(dataset)
    assert Dataset("tiny").drawable.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "held_out",
    ["dev", "valid", "test", "test2019", "newstest2019", "hold-out", "wmt14_test", "ted.tst2013"],
)
def test_a_source_of_dev_or_test_is_never_drawn(tmp_path, held_out):
    write_split(tmp_path, "train", [(f"Satz {n}", f"sentence {n}") for n in range(12)])
    write_split(tmp_path, held_out, [("Satz 3", "other"), ("satz  10", "ten"), ("neu", "new")])
    env = gym.make("mtgym/Translation-v0", task=tmp_path, tokenizer="words")
    with pytest.warns(MtgymWarning, match="2 of 12 pairs dropped.*also in dev or test"):
        drawn = {env.reset(seed=seed)[1]["index"] for seed in range(100)}
    assert drawn == set(range(12)) - {3, 10}
    with pytest.warns(MtgymWarning, match="1 of 2 pairs dropped"):
        assert Dataset(tmp_path, split="warmup", tokenizer="words").drawable.tolist() == [0]
    assert len(Dataset(tmp_path, split=held_out, tokenizer="words").drawable) == 3
    assert len(Dataset(tmp_path, tokenizer="words", draws_held_out=True).drawable) == 12


@pytest.mark.parametrize("name", ["values", "devices", "train_dev"])
def test_a_name_that_only_resembles_dev_holds_nothing_out(tmp_path, name):
    for split in ("train", name):
        write_split(tmp_path, split, [(f"Satz {n}", f"sentence {n}") for n in range(12)])
    assert len(Dataset(tmp_path, tokenizer="words").drawable) == 12


def test_a_warm_start_of_another_language_is_warned_about(cli, folder_task, tmp_path):
    flags = ["--task", folder_task, "--pair", "en-de", "--init", "pretrained", "--steps", 1]
    result = cli("train", "mle", *flags, "--out", tmp_path / "run")
    assert re.search(r"100% of the references \(.*\) cannot be spelled", result.err)


def test_translate_takes_a_cap_and_counts_what_it_cuts(cli):
    whole, cut = (
        cli("translate", "pretrained", *flags, stdin=b"Tengo un perro.\n")
        for flags in ([], ["--max-length", 2])
    )
    assert cut.out.split() == whole.out.split()[:2] != whole.out.split()
    assert "1 of 1 translations were cut" in cut.err and "cut" not in whole.err
    scores = cli("evaluate", "pretrained", "--task", "tiny", "--max-length", 2, "--json")
    assert "3 of 3 translations were cut" in scores.err
    assert "at least 1" in cli("translate", "pretrained", "--max-length", 0).err
