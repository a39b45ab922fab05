"""`--resume` knows its data by content, and refuses whatever would lose work."""

import json
import shutil
from dataclasses import dataclass, replace

import pytest
from torch.nn.utils import parameters_to_vector

from mtgym import MtgymError, MtgymWarning
from mtgym.data import load_task
from mtgym.models import Checkpoint, TransformerConfig
from mtgym.models.storage import load_tree, save_tree
from mtgym.training import RunFolder, RunSettings, evaluate, load_method, train
from mtgym.training.runs.upgrade import sources_digest
from run_outcomes import untimed, weights

SMALL = TransformerConfig(width=8, heads=2, feed_forward=8, encoder_layers=1, decoder_layers=1)
NEW = RunSettings(pair="de-en", model=SMALL, tokenizer="words", steps=2, evaluations=1)
MORE = replace(NEW, steps=3)


@pytest.fixture
def run(folder_task, tmp_path):
    return train("mle", tmp_path / "run", replace(NEW, task=str(folder_task)))


def content(run):
    return {path.name: path.read_bytes() for path in run.path.glob("[!.]*")}


def make_old(run):
    old = {key: value for key, value in run.description().items() if key != "split_digests"}
    old["train_digest"] = sources_digest(load_task(old["settings"]["task"], "de-en").split("train"))
    (run.path / "run.json").write_text(json.dumps(old))


def refused(run, message, settings=MORE):
    before = content(run)
    with pytest.raises(MtgymError, match=message):
        train("mle", run.path, settings, resume=True)
    assert content(run) == before


@pytest.mark.parametrize(
    ("name", "split"), [("val.en", "dev"), ("val.de", "dev"), ("train.en", "train")]
)
def test_changed_sentences_are_refused(run, folder_task, name, split):
    (folder_task / name).write_bytes(b"Oh, " + (folder_task / name).read_bytes())
    refused(run, f": {split} of the task .* differs")


def test_a_further_reference_and_a_missing_dev_are_changes_too(run, folder_task):
    shutil.copy(folder_task / "val.de", folder_task / "val.en.1")
    refused(run, "dev of the task")
    (folder_task / "val.de").unlink()
    refused(run, "dev of the task")


@pytest.mark.filterwarnings("ignore:.*without a record of its data")
@pytest.mark.parametrize("is_old", [False, True])
def test_the_same_corpus_resumes_from_anywhere_and_in_any_form(run, folder_task, tmp_path, is_old):
    if is_old:
        make_old(run)
    unmoved = train("mle", shutil.copytree(run.path, tmp_path / "unmoved"), MORE, resume=True)
    moved = folder_task.rename(tmp_path / "moved")
    (moved / "val.en").write_bytes((moved / "val.en").read_bytes().replace(b"\n", b"\r\n"))
    (moved / "test2016.en").write_bytes(b"Oh, " + (moved / "test2016.en").read_bytes())
    refused(run, "no longer at .*--task")
    other = shutil.copytree(moved, tmp_path / "other", ignore=lambda *_: ["train.de"])
    refused(run, "train of the task", replace(MORE, task=str(other)))
    train("mle", run.path, replace(MORE, task=str(moved), pair="DE-en"), resume=True)
    assert weights(run).equal(weights(unmoved)) and untimed(run) == untimed(unmoved)
    assert [Checkpoint.load(path).task for path in (run.best, run.last)] == [str(moved)] * 2
    assert evaluate(run.path).references[0][0].startswith("Oh, ")


def test_a_run_without_hashes_checks_the_sentences_that_it_logged(run, folder_task, tmp_path):
    make_old(run)
    with pytest.warns(MtgymWarning, match="without a record of its data"):
        train("mle", shutil.copytree(run.path, tmp_path / "copy"), MORE, resume=True)
    (folder_task / "val.en").write_bytes(b"Oh, " + (folder_task / "val.en").read_bytes())
    refused(run, "dev of the task")


def test_a_finished_run_can_be_told_where_its_task_is(run, folder_task, tmp_path):
    moved = folder_task.rename(tmp_path / "moved")
    with pytest.raises(MtgymError, match=r"no longer at .*--task"):
        evaluate(run.path)
    train("mle", run.path, replace(NEW, task=str(moved)), resume=True)
    assert evaluate(run.path) and run.description()["settings"]["task"] == str(moved)


def test_a_methods_setting_is_not_taken_for_the_runs_of_that_name(tmp_path):
    @dataclass(kw_only=True)
    class Own(load_method("mle")):
        metric: str = "one"

    run = train(Own(), tmp_path, replace(NEW, task="tiny", pair=None))
    with pytest.raises(MtgymError, match="metric = 'another'"):
        train(Own(metric="another"), run.path, replace(MORE, pair=None), resume=True)


def test_a_moved_warm_start_is_known_by_its_content(run, tmp_path):
    child = train("mle", tmp_path / "child", RunSettings(init=str(run.path), steps=1))
    refused(child, "with init =", RunSettings(init=str(child.best), steps=2))
    moved = run.path.rename(tmp_path / "moved")
    train("mle", child.path, RunSettings(init=str(moved), steps=2), resume=True)
    assert child.metrics()[-1]["steps"] == 2


@pytest.mark.parametrize("also", [None, "best.safetensors", "metrics.jsonl"])
def test_without_last_nothing_is_overwritten(run, also):
    for name in filter(None, ("last.safetensors", also)):
        (run.path / name).unlink()
    refused(run, "last.safetensors is missing")


def test_without_best_the_run_ends_with_one(run):
    tree = load_tree(run.last, 1)
    tree["training"]["is_best"], tree["training"]["monitor"]["best"] = False, 99.0
    save_tree(run.last, tree, 1)
    run.best.unlink()
    with pytest.warns(MtgymWarning, match="best.safetensors is missing"):
        train("mle", run.path, MORE, resume=True)
    best = Checkpoint.load(run.best).decoder
    assert parameters_to_vector(best.parameters()).equal(weights(run))


@pytest.mark.parametrize("budget", [{"steps": 1}, {"episodes": 3}, {"seconds": 1e-9}])
def test_a_budget_that_is_already_spent_is_refused(run, budget):
    refused(run, "has already spent", replace(NEW, **{"steps": None, **budget}))


def test_resuming_a_finished_run_leaves_its_record(run):
    before = {name: data for name, data in content(run).items() if "json" in name}
    train("mle", run.path, replace(NEW, evaluations=7, threads=2), resume=True)
    assert before.items() <= content(RunFolder(run.path)).items()
