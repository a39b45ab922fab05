"""A checkpoint knows what it and its ancestors were trained on, wherever it is copied."""

import json
import shutil
from pathlib import Path

import pytest

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Corpus, load_task
from mtgym.models import Checkpoint, TransformerConfig
from mtgym.models.checkpoint_files import SHIPPED
from mtgym.models.history import TrainedOn
from mtgym.models.storage import load_tree, save_tree
from mtgym.training import RunSettings, load_method, train
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.provenance import has_read_train, share_seen
from mtgym.training.runs.upgrade import sources_digest

ROWS = [f"Satz {n}\tsentence {n}\n" for n in range(64)]
SMALL = TransformerConfig(width=8, heads=2, feed_forward=8, encoder_layers=1, decoder_layers=1)


def corpus(folder, train=ROWS[:60], dev=ROWS[60:]):
    folder.mkdir()
    (folder / "train.tsv").write_text("".join(train))
    (folder / "dev.tsv").write_text("".join(dev))
    return load_task(folder, "de-en")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A task, and runs on it, each with whether it has read train."""
    root = tmp_path_factory.mktemp("family")
    task, runs = corpus(root / "corpus"), {}

    def run(name, has_read, method, init=None, split="train", **own):
        start = {"init": str(root / init)} if init else {"model": SMALL, "tokenizer": "words"}
        settings = RunSettings(task=task.name, pair="de-en", split=split, steps=1, **start)
        runs[train(load_method(method)(**own), root / name, settings).path] = has_read

    run("warm", False, "mle", split="warmup")
    run("full", True, "mle")
    run("rewarded", False, "rloo", "warm")
    run("mixed", True, "rloo", "warm", likelihood_mix=0.1)
    run("child", True, "rloo", "full/best.safetensors")
    run("grandchild", True, "mle", "child", split="warmup")
    run("tuned", False, "mert", "warm", beam=2)
    run("ensemble", True, "mert", "warm", beam=2, decoder=(str(root / "full"),))
    run("features", True, "mert", "warm", beam=2, feature_split="train")
    with pytest.warns(MtgymWarning, match="decoder of .* alone"):
        run("decoder alone", False, "rloo", "features")
    return task, runs


def test_a_folder_a_file_and_a_copy_give_the_same_answer(family, tmp_path):
    task, runs = family
    for run, has_read in runs.items():
        copy = shutil.copy(run / "last.safetensors", tmp_path / "copy")
        Checkpoint.load(run).save(tmp_path / "saved again")
        for model in (run, run / "best.safetensors", copy, tmp_path / "saved again"):
            assert has_read_train(model, task) == has_read, (run.name, model)


def test_sentences_count_and_paths_do_not(family, tmp_path):
    full = Path(family[0].name).parent / "full"
    mended = [*ROWS[59:0:-1], "Satz 0\tthe first sentence\n"]
    assert has_read_train(full, corpus(tmp_path / "mended copy", mended))
    assert has_read_train(full, corpus(tmp_path / "part", ROWS[:20]))
    assert not has_read_train(full, corpus(tmp_path / "other", [f"Ein {r}" for r in ROWS]))
    assert not has_read_train(full, load_task())
    anew = corpus(tmp_path / "cut anew", ROWS[4:], ROWS[:4])
    with pytest.raises(MtgymError, match="about 100% of dev"):
        require_unread(Checkpoint.load(full).history, anew)


def test_the_shipped_warm_starts_and_their_copies(family, tmp_path):
    for name, has_read in {"pretrained": False, "pretrained-full": True}.items():
        for model in (name, shutil.copy(SHIPPED[name], tmp_path / "copy"), Checkpoint.load(name)):
            assert has_read_train(model, load_task()) == has_read
            assert not has_read_train(model, family[0])


def test_runs_without_a_history_are_known_by_their_run_json(family, tmp_path):
    task, runs = family
    root = Path(task.name).parent
    for run in runs:
        old = shutil.copytree(run, tmp_path / run.name)
        text = (run / "run.json").read_text().replace(json.dumps(str(root))[1:-1], str(tmp_path))
        digest = {"train_digest": sources_digest(task.split("train"))}
        (old / "run.json").write_text(json.dumps(json.loads(text) | digest))
        for path in old.glob("*.safetensors"):
            save_tree(path, {k: v for k, v in load_tree(path, 99).items() if k != "history"}, 1)
    for run, has_read in runs.items():
        assert has_read_train(tmp_path / run.name / "best.safetensors", task) == has_read, run.name
    bare = shutil.copy(tmp_path / "full/best.safetensors", tmp_path)
    with pytest.raises(MtgymError, match="without a record"):
        has_read_train(bare, task)


@pytest.mark.parametrize("shared", [0, 2_000, 10_000, 20_000])
def test_the_estimate_from_a_sample_is_near_the_true_share(shared):
    def numbered(start):
        return Corpus.from_pairs(((f"s{n}", f"t{n}") for n in range(start, start + 20_000)), "")

    seen = TrainedOn("elsewhere", None, "train", sample=numbered(20_000 - shared).sample)
    share = shared / 20_000
    standard_error = (share * (1 - share) / len(seen.sample)) ** 0.5
    estimate = share_seen([seen], load_task("tiny"), numbered(0))
    assert estimate == pytest.approx(share, abs=3 * standard_error)
