"""Logs: collecting, reading, training on them, and estimating a value from them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.checks.gradient import table_checkpoint
from mtgym.data import Dataset
from mtgym.data.feedback_log import read_log
from mtgym.models import Checkpoint
from mtgym.training import RunSettings, collect, estimate_value, load_method, train
from mtgym.training.offline.value_estimate import from_weights
from oracles import all_hypotheses, exact_log_probs, exact_rewards, expected_reward, sentence_bleu
from run_outcomes import interrupt_at, outcome, weights

FIXTURE = Path(__file__).parents[1] / "fixtures" / "log-format-1.jsonl"
OFFLINE = ["ips", "expert-iteration", "dpo", "cpo", "q-learning"]
TINY = Dataset("tiny")
HEADER = "source,translation,rating\n"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Settings that train a random table on 3,000 of its own samples."""
    folder = tmp_path_factory.mktemp("logged")
    table_checkpoint(spread=0.5).save(folder / "table")
    collect(folder / "log.jsonl", RunSettings(init=str(folder / "table"), episodes=3000))
    return RunSettings(
        init=str(folder / "table"), log=str(folder / "log.jsonl"), steps=6, evaluations=2
    )


def value(decoder, temperature=0.8):
    return np.mean([expected_reward(decoder, TINY, i, temperature).item() for i in range(3)])


def test_collect_writes_true_rewards_and_log_probabilities(logged, tmp_path, cli):
    command = ["collect", logged.init, "--episodes", 11, "--samples", 3, "--temperature", 0.5]
    for name in ("a", "b"):
        assert cli(*command, "--out", tmp_path / name).status == 0
    assert "already exists" in cli(*command, "--seed", 1, "--out", tmp_path / "a").err
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    rows = [json.loads(line) for line in (tmp_path / "a").read_text().splitlines()]
    assert len(rows) == 11
    decoder = Checkpoint.load(logged.init).decoder
    for row in rows:
        index = TINY.corpus.sources.index(row["source"])
        paid = sentence_bleu(row["translation"], TINY.corpus.references[index])
        exact = exact_log_probs(decoder, index, [row["tokens"]], 0.5).item()
        assert [row["rating"], row["log_prob"]] == pytest.approx([paid, exact], abs=1e-4)


def test_collecting_on_dev_is_not_called_training_on_it(tmp_path, cli):
    flags = ["--episodes", 2, "--split", "dev", "--out", tmp_path / "log"]
    result = cli("collect", "pretrained", *flags)
    assert result.status == 0 and "warning" not in result.err


@pytest.mark.parametrize("name", OFFLINE)
def test_it_learns_from_the_ratings_alone(name, logged, tmp_path):
    method, settings = load_method(name)(lr=0.1, batch_size=12), replace(logged, steps=40)
    values = []
    for shuffle in (False, True):
        run = train(method, tmp_path / str(shuffle), replace(settings, shuffle_rewards=shuffle))
        assert run.metrics()[-1]["reward_calls"] == 0 < run.metrics()[-1]["episodes"]
        values.append(value(Checkpoint.load(run.last).decoder))
    assert values[0] > max(values[1], value(Checkpoint.load(logged.init).decoder)) + 0.05


@pytest.mark.parametrize("name", ["ips", "q-learning"])
def test_it_resumes_on_the_same_log_and_on_no_other(name, logged, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(Path(logged.log).read_bytes())
    method, settings = load_method(name)(batch_size=3), replace(logged, log=str(log))
    whole = train(method, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(method, tmp_path / "broken", settings, on_step=interrupt_at(4))
    log.write_bytes(log.read_bytes().replace(b'"rating": 0.0', b'"rating": 0.5', 1))
    with pytest.raises(MtgymError, match="has changed"):
        train(method, tmp_path / "broken", settings, resume=True)
    log.write_bytes(Path(logged.log).read_bytes())
    assert outcome(train(method, tmp_path / "broken", settings, resume=True)) == outcome(whole)


def test_ratings_on_another_scale_give_the_same_run_without_a_train_split(logged, tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task" / "dev.tsv").write_text("gato negro\tblack cat\n")
    rows = [row for _, row in read_log(Path(logged.log))][:300]
    runs = []
    for name, low, spread in (("unit", 0, 1), ("wide", -50, 128)):
        lines = [f"{r.source},{r.translation},{low + spread * r.rating!r}\n" for r in rows]
        (tmp_path / f"{name}.csv").write_text(HEADER + "".join(lines))
        settings = replace(logged, task=str(tmp_path / "task"), max_length=4)
        settings = replace(settings, log=str(tmp_path / f"{name}.csv"))
        runs.append(train("expert-iteration", tmp_path / name, settings))
    torch.testing.assert_close(*map(weights, runs))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["ips"], "log.csv, line 2: no log_prob"),
        (["dpo"], "no source in"),
        (["q-learning"], "--target td"),
        (["rloo"], "rloo cannot train on a log"),
        (["expert-iteration", "--shaping", "potential"], "--shaping"),
    ],
)
def test_a_method_says_what_it_lacks(flags, message, logged, tmp_path, cli):
    log = tmp_path / "log.csv"
    log.write_text(HEADER + "gato negro,black cat,5\nun gato duerme,cat,1\n")
    result = cli("train", *flags, "--init", logged.init, "--log", log, "--out", tmp_path / "run")
    assert result.status == 1
    assert message in result.err
    assert not (tmp_path / "run").exists()


def test_the_first_format_opens(logged, tmp_path):
    """The fixture is never to be rewritten. Its rows are samples of the table of `logged`."""
    estimate = estimate_value(logged.init, FIXTURE)
    assert estimate.effective_sample_size == pytest.approx(estimate.rows) == 36
    assert train("ips", tmp_path / "run", replace(logged, log=str(FIXTURE))).last.is_file()


@pytest.mark.parametrize("temperature", [0.8, 0.0])
def test_the_estimate_of_another_policy_brackets_its_exact_value(
    temperature, logged, tmp_path, cli
):
    other = table_checkpoint(spread=0.5, seed=1)
    other.save(tmp_path / "other")
    flags = ["--log", logged.log, "--temperature", temperature, "--json"]
    found = json.loads(cli("estimate", tmp_path / "other", *flags).out)
    assert found["low"] < value(other.decoder, temperature or 1e-6) < found["high"]
    assert found["low"] < found["value"] < found["high"]
    assert found["effective_sample_size"] < found["rows"] / 2


def test_a_model_with_tuned_feature_weights_is_not_estimated_without_them():
    tuned = replace(table_checkpoint(spread=0.5), log_linear={"weights": {}})
    with pytest.raises(MtgymError, match="Tuned feature weights"):
        estimate_value(tuned, FIXTURE)


def simulated_coverage(spread, rows, logs, confidence):
    """The share of logs of `tiny` whose interval covers the exact value, and their mean `ips`."""
    hypotheses, rng = all_hypotheses(TINY.tokenizer, 4), np.random.default_rng(0)
    logger, policy = (
        torch.stack([exact_log_probs(table, i, hypotheses) for i in range(3)])
        .detach()
        .exp()
        .numpy()
        for table in (table_checkpoint(spread=spread, seed=seed).decoder for seed in (0, 1))
    )
    rewards = np.stack([exact_rewards(TINY, i, hypotheses) for i in range(3)])
    exact, found = (policy * rewards).sum() / 3, []
    for _ in range(logs):
        drawn = rng.choice(logger.size, rows, p=logger.ravel() / logger.sum())
        ratios = (policy / logger).ravel()[drawn]
        found.append(from_weights(ratios, rewards.ravel()[drawn], confidence))
    covered = np.mean([each.low <= exact <= each.high for each in found])
    return covered, np.mean([each.ips for each in found]) / exact


def test_the_interval_covers_at_least_as_often_as_it_claims():
    covered, ips = simulated_coverage(spread=0.3, rows=300, logs=40, confidence=0.8)
    assert 0.8 <= covered < 1
    assert ips == pytest.approx(1, abs=0.05)


def test_on_its_own_log_the_interval_is_the_normal_one():
    ratings = np.random.default_rng(0).normal(70, 10, 4000)
    found, half = from_weights(np.ones(4000), ratings, 0.95), 1.96 * ratings.std() / 4000**0.5
    expected = [ratings.mean() - half, ratings.mean(), ratings.mean() + half]
    assert [found.low, found.value, found.high] == pytest.approx(expected, abs=0.01)
