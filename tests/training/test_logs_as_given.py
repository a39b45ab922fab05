"""A log is written whole, read by the columns that are meant, and never both trained and scored."""

import json
import lzma
import math
import random
from pathlib import Path

import pytest
import torch

import mtgym.training.offline.collect as collecting
from mtgym import MtgymError
from mtgym.models import Checkpoint, Sequences
from mtgym.training import RunFolder, RunSettings, collect, estimate_value, load_method, train

FIXTURES = Path(__file__).parents[1] / "fixtures"
TINY = RunSettings(task="tiny", episodes=60)


def test_a_log_is_compressed_as_its_name_says(tmp_path):
    collect(tmp_path / "log.jsonl", TINY)
    collect(tmp_path / "log.jsonl.xz", TINY)
    packed = (tmp_path / "log.jsonl.xz").read_bytes()
    assert lzma.decompress(packed) == (tmp_path / "log.jsonl").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.jsonl", "log.jsonl.xz"]


def test_a_second_collect_into_one_file_is_refused(tmp_path, monkeypatch):
    log, rounded = tmp_path / "log.jsonl", collecting._rounded

    def meanwhile(values):
        monkeypatch.setattr(collecting, "_rounded", rounded)
        with pytest.raises(MtgymError, match="Another process is writing"):
            collect(log, TINY)
        return rounded(values)

    monkeypatch.setattr(collecting, "_rounded", meanwhile)
    collect(log, TINY)
    assert len(log.read_text().splitlines()) == 60


def test_a_run_is_not_estimated_on_the_rows_that_it_was_trained_on(tmp_path):
    log, other, fresh = (tmp_path / f"{name}.jsonl" for name in ("log", "other", "fresh"))
    collect(log, TINY)
    collect(fresh, RunSettings(task="tiny", episodes=60, seed=1))
    run = train("ips", tmp_path / "run", RunSettings(task="tiny", log=str(log), steps=1))
    child = train("rloo", tmp_path / "child", RunSettings(init=str(run.last), steps=1))
    rows = log.read_text().splitlines(keepends=True)
    for form in (rows, random.Random(0).sample(rows, 30), [*rows, fresh.read_text()]):
        other.write_text("".join(form))
        for model in (run.path, Checkpoint.load(child.last)):
            with pytest.raises(MtgymError, match="was trained on rows"):
                estimate_value(model, other)
    assert estimate_value(run.path, fresh).rows == 60


def test_a_partly_read_log_is_refused_and_chance_repeats_are_not(tmp_path):
    def written(name, numbers):
        rows = [
            {"source": f"el {n % 1000}", "translation": text, "rating": n % 3, "log_prob": log_prob}
            for n in numbers
            for text, log_prob in (("the", -0.5), (f"the {n}", -9))
        ]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    old = written("old.jsonl", range(3000))
    run = train("ips", tmp_path / "run", RunSettings(log=str(old), steps=1, evaluations=1))
    history = Checkpoint.load(run.last)
    for model, numbers in ((history, range(2500, 3500)), (run.path, range(2995, 3005))):
        with pytest.raises(MtgymError, match="was trained on rows"):
            estimate_value(model, written("half.jsonl", numbers))
    assert estimate_value(run.path, written("new.jsonl", range(3000, 3200))).rows == 400


def test_rival_columns_are_refused_until_chosen_and_the_choice_is_printed(cli, tmp_path):
    log = FIXTURES / "runs-a4687f6" / "log.csv"
    command = ["train", "expert-iteration", "--task", "tiny", "--log", log, "--steps", 1]
    command += ["--out", tmp_path]
    refused, chosen = cli(*command), cli(*command, "--columns", "translation=prediction")
    assert (refused.status, chosen.status) == (1, 0)
    assert "--columns" in refused.err and "translation=prediction" in chosen.err
    description = RunFolder(tmp_path).description()
    assert description["settings"]["columns"] == "translation=prediction"
    assert description["uses_teacher"] is False


@torch.no_grad()
def test_any_end_counts_for_a_row_without_token_ids(tmp_path):
    """Each row's log_prob is found by trying every end, so each importance weight must be 1."""
    pytest.importorskip("transformers")
    model = FIXTURES / "causal-format-1" / "whole.safetensors"
    decoder = Checkpoint.load(model).decoder
    tokenizer, rows = decoder.tokenizer, []
    ends = tokenizer.end_mask.nonzero()[0].tolist()
    source = Sequences.from_lists([tokenizer.encode_source("gato negro")], decoder.device)
    for rating, text in enumerate(["cat", "black cat", "a cat."], 1):
        ids = tokenizer.encode(text)
        tried = ([*ids[:t], end] for t in range(len(ids) + 1) for end in ends)
        ways = [each for each in tried if tokenizer.decode(each) == text]
        assert len(ways) > 1
        scored = decoder.score(source, Sequences.from_lists(ways, decoder.device))
        log_prob = scored.at_temperature(0.8).log_probs.sum(dim=1).logsumexp(dim=0).item()
        rows.append(
            {"source": "gato negro", "translation": text, "rating": rating, "log_prob": log_prob}
        )
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert estimate_value(model, log).ips == pytest.approx(2, rel=1e-3)

    settings = RunSettings(task=str(log), init=str(model), log=str(log), steps=1, max_length=20)
    with torch.enable_grad():
        first = train(load_method("ips")(batch_size=1), tmp_path / "ips", settings).metrics()[1]
    assert first["mean_ratio"] == pytest.approx(1, rel=1e-3)
    assert 0 < first["grad_norm"] < math.inf
