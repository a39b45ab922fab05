"""No model is scored or chosen on sentences that it was trained on."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.data import load_task
from mtgym.models import Checkpoint, TransformerConfig
from mtgym.training import RunFolder, RunSettings, evaluate, train
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.provenance import share_sampled

ROWS = [f"Satz {n}\tsentence {n}\n" for n in range(100)]
SMALL = TransformerConfig(width=8, heads=1, feed_forward=8, encoder_layers=1, decoder_layers=1)


def corpus(folder, **splits):
    folder.mkdir(exist_ok=True)
    for name, rows in splits.items():
        (folder / f"{name}.tsv").write_text("".join(rows))
    return str(folder)


def warm_start(folder, task, pair="de-en", **more):
    settings = RunSettings(task=task, pair=pair, tokenizer="words", model=SMALL, steps=1, **more)
    return str(train("mle", folder, settings).path)


@pytest.mark.parametrize("model", ["pretrained", "pretrained-full"])
def test_a_model_of_tatoeba_is_refused_on_the_test_cut_from_it(cli, tmp_path, model):
    scored = cli("evaluate", model, "--task", "tatoeba-core")
    trained = cli("train", "rloo", "--init", model, "--task", "tatoeba-core", "--out", tmp_path)
    for result in (scored, trained):
        assert (result.status, result.out) == (1, "")
        assert "pretrained-tatoeba-core" in result.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "task"), [("pretrained-full", "tatoeba"), ("pretrained-tatoeba-core", "tatoeba-core")]
)
def test_a_shipped_model_has_not_read_its_own_held_out_splits(model, task):
    assert require_unread(Checkpoint.load(model).history, load_task(task)) is None


def test_pairs_that_were_never_drawn_do_not_count_as_read(tmp_path):
    task = corpus(tmp_path / "task", train=ROWS[:70], test=ROWS[60:80], dev=ROWS[80:])
    with pytest.warns(MtgymWarning, match="10 of 70 pairs dropped"):
        warm = warm_start(tmp_path / "warm", task)
    assert evaluate(warm).scores.sentences == 20


def test_an_older_run_that_drew_dev_resumes_as_it_began_but_is_not_scored(tmp_path, monkeypatch):
    task = corpus(tmp_path / "task", train=ROWS, dev=ROWS[80:])
    with monkeypatch.context() as release:
        for module in ("data.dataset", "training.runs.provenance"):
            release.setattr(f"mtgym.{module}.held_out_sources", lambda *_: np.zeros(100, bool))
        release.setattr("mtgym.training.trainer.require_unread", lambda *_: None)
        run = RunFolder(warm_start(tmp_path / "run", task))
    run.describe(run.description() | {"filters_data": False})
    with pytest.warns(MtgymWarning, match="scores are no result.*100% of dev"):
        train("mle", run.path, RunSettings(model=SMALL, steps=2), resume=True)
    assert "dev_bleu" in run.metrics()[2]
    with pytest.raises(MtgymError, match="100% of dev"):
        evaluate(run.path, split="dev")


def test_a_corpus_that_was_split_anew_is_refused(tmp_path):
    task = corpus(tmp_path / "task", train=ROWS[:80], dev=ROWS[80:])
    warm = warm_start(tmp_path / "warm", task)
    assert evaluate(warm, split="train").scores.sentences == 80
    corpus(tmp_path / "task", train=ROWS[20:], dev=ROWS[:20])
    for init in (warm, f"{warm}/last.safetensors"):
        with pytest.raises(MtgymError, match="100% of dev"):
            train("mle", tmp_path / "next", RunSettings(init=init, steps=1))
        with pytest.raises(MtgymError, match="100% of dev"):
            evaluate(init, split="dev")
    with pytest.raises(MtgymError, match="train and dev of the task"):
        warm_start_settings = RunSettings(task=task, model=SMALL, steps=2)
        train("mle", warm, warm_start_settings, resume=True)


def test_pairs_read_in_the_other_direction_count(tmp_path):
    warm = warm_start(tmp_path / "warm", corpus(tmp_path / "one", train=ROWS))
    turned = [f"sentence {n}\tSatz {n}\n" for n in range(20)]
    with pytest.raises(MtgymError, match="100% of test"):
        evaluate(warm, task=corpus(tmp_path / "other", test=turned))


@pytest.mark.parametrize("split", ["dev", "test"])
def test_training_on_a_held_out_split_is_refused(tmp_path, split):
    task = corpus(tmp_path / "task", train=ROWS[:60], test=ROWS[60:80], dev=ROWS[80:])
    with pytest.raises(MtgymError, match=f"100% of {split}"):
        warm_start(tmp_path / "run", task, split=split)


def test_a_log_loses_its_held_out_rows_and_its_sources_count_as_read(tmp_path):
    task = corpus(tmp_path / "task", train=ROWS[:60], test=ROWS[60:80], dev=ROWS[80:])
    rows = [{"source": f"Satz {n}", "translation": "sentence", "rating": n} for n in range(50, 70)]
    rows += [{"source": f"Satz {n} !", "translation": "sentence", "rating": n} for n in range(9)]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = RunSettings(init=warm_start(tmp_path / "warm", task), log=str(log), steps=1)
    with pytest.warns(MtgymWarning, match="10 of 29 rows are dropped, because the source is also"):
        run = train("expert-iteration", tmp_path / "run", settings).path
    assert evaluate(run).scores.sentences == 20
    other = corpus(tmp_path / "other", test=[f"Satz {n} !\tsentence\n" for n in range(9)])
    with pytest.raises(MtgymError, match="100% of test"):
        evaluate(run, task=other)
    with pytest.raises(MtgymError, match="no row to train on"):
        log.write_text("\n".join(map(json.dumps, rows[10:20])))
        train("expert-iteration", tmp_path / "none", replace(settings, steps=2))


def test_a_broken_test_file_does_not_stop_training(tmp_path):
    task = corpus(tmp_path / "task", train=ROWS, test=["no tab\n"])
    assert Checkpoint.load(warm_start(tmp_path / "run", task)).task == task


@given(st.sets(st.integers(0, 40), min_size=1), st.sets(st.integers(0, 40), min_size=1))
def test_a_whole_sample_gives_the_exact_share(read, scored):
    assert share_sampled([sorted(read)], sorted(scored)) == len(read & scored) / len(scored)
