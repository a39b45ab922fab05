"""A model that has trained on dev or test is named."""

from dataclasses import replace

import pytest

from mtgym.data import load_task
from mtgym.errors import MtgymError, MtgymWarning
from mtgym.training import RunSettings, train
from mtgym.training.leaks import leaks

ROWS = [f"Satz {n}\tsentence {n}\n" for n in range(100)]


def corpus(folder, **splits):
    folder.mkdir(exist_ok=True)
    for name, rows in splits.items():
        (folder / f"{name}.tsv").write_text("".join(rows))
    return load_task(folder, "de-en")


@pytest.mark.parametrize(("shared", "is_named"), [(0, False), (1, False), (2, True), (20, True)])
def test_pairs_of_test_that_are_in_train_are_counted(tmp_path, shared, is_named):
    task = corpus(tmp_path, train=ROWS[: 60 + shared], test=ROWS[60:80], dev=ROWS[80:])
    expected = f"{shared} of the 20 pairs of test are also in train, so scores there are too high."
    assert list(leaks(task, None)) == [expected] * is_named


@pytest.mark.parametrize("pair", ["es-en", "en-es"])
def test_the_bundled_task_has_none(pair):
    assert list(leaks(load_task("tatoeba", pair), "pretrained")) == []


def test_a_corpus_that_was_split_anew_after_the_warm_start_is_named(tmp_path):
    folder = tmp_path / "corpus"
    corpus(folder, train=ROWS[:80], dev=ROWS[80:])
    settings = RunSettings(task=str(folder), pair="de-en", tokenizer="words", steps=1)
    warm = str(train("mle", tmp_path / "warm", settings).path)
    assert list(leaks(corpus(folder, train=ROWS[79::-1]), warm)) == []
    corpus(folder, train=ROWS[20:], dev=ROWS[:20])
    starts = {"next": warm, "later": tmp_path / "next", "file": f"{warm}/last.safetensors"}
    for name, init in starts.items():
        with pytest.warns(MtgymWarning, match="train has changed"):
            train("mle", tmp_path / name, RunSettings(init=str(init), steps=1))
    with pytest.raises(MtgymError, match="train and dev of the task"):
        train("mle", warm, replace(settings, steps=2), resume=True)


def test_every_test_split_and_reference_counts_and_so_does_a_warmup_file(tmp_path):
    twice = [row.replace("\t", "\tanother\t") for row in ROWS[:10]]
    task = corpus(tmp_path, train=ROWS[:50], warmup=ROWS[90:], test1=twice, test2=ROWS[80:])
    assert [leak.partition(",")[0] for leak in leaks(task, None)] == [
        "10 of the 10 pairs of test1 are also in train",
        "10 of the 20 pairs of test2 are also in warmup",
    ]


def test_a_broken_test_file_does_not_stop_training(tmp_path):
    assert list(leaks(corpus(tmp_path, train=ROWS, test=["no tab\n"]), None)) == []
