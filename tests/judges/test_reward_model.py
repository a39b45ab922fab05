"""`mtgym fit-reward`, `learned` and `log-prob`."""

import csv
import json
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from mtgym import MtgymError
from mtgym.data import Dataset, load_task
from mtgym.judges.fitting import Label, _split, agreement
from mtgym.metrics import make_metric
from mtgym.models import Checkpoint
from mtgym.rewards import make_reward
from mtgym.training import RunFolder
from oracles import all_hypotheses, exact_log_probs, random_table

FIXTURE = Path(__file__).parents[1] / "fixtures/reward-model-format-1"
TINY = Dataset("tiny")
SOURCES = TINY.corpus.sources
ACTIONS = [y for y in all_hypotheses(TINY.tokenizer, 4) if y[-1] == TINY.tokenizer.eos_id][1::31]
TEXTS = list(map(TINY.tokenizer.decode, ACTIONS))


@pytest.fixture
def table(tmp_path):
    Checkpoint(random_table(TINY), "tiny", "es-en", 4).save(tmp_path / "table")
    return tmp_path / "table"


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def paid(reward, sources=SOURCES):
    """(sources, texts), and with no reference."""
    reward, size = make_reward(reward), len(TEXTS)
    return np.array([reward.score([x] * size, TEXTS, [()] * size) for x in sources])


def fit_table(cli, log, table):
    flags = "--held-out", 0, "--batch-size", 512, "--out", table.parent / "j"
    assert cli("fit-reward", log, "--init", table, *flags).status == 0
    return paid(f"learned({table.parent / 'j'})")


def test_planted_rewards_are_recovered_up_to_a_constant_for_each_source(cli, table, tmp_path):
    planted = np.random.default_rng(0).normal(size=(len(SOURCES), len(TEXTS)))
    rows = [
        (source, TEXTS[i], TEXTS[j])
        for source, rewards in zip(SOURCES, planted, strict=True)
        for i, j in permutations(range(len(TEXTS)), 2)
        for _ in range(round(50 * expit(rewards[i] - rewards[j])))
    ]
    found = fit_table(cli, write(tmp_path / "log.csv", "source,chosen,rejected", rows), table)
    error = found - planted
    assert np.abs(error - error.mean(axis=1, keepdims=True)).max() < 0.1


def test_ratings_are_recovered_on_their_own_scale(cli, table, tmp_path):
    planted = np.random.default_rng(0).uniform(0, 100, size=(len(SOURCES), len(TEXTS)))
    rows = [
        (source, text, rating + noise)
        for source, ratings in zip(SOURCES, planted, strict=True)
        for text, rating in zip(TEXTS, ratings, strict=True)
        for noise in (-5, 5)
    ]
    found = fit_table(cli, write(tmp_path / "log.csv", "source,translation,rating", rows), table)
    assert found == pytest.approx(planted, abs=1)


def test_log_prob_is_the_models(table):
    exact = [exact_log_probs(random_table(TINY), i, ACTIONS).tolist() for i in range(3)]
    assert paid(f"log-prob({table})") == pytest.approx(np.array(exact), abs=1e-5)
    per_token = np.array(exact) / [len(y) for y in ACTIONS]
    assert paid(f"log-prob({table}, per_token=true)") == pytest.approx(per_token, abs=1e-5)


def test_agreement_on_a_worked_example():
    """Of the three pairs of `a`, one is right, one tied and one equally rated. `b`'s is wrong."""
    ratings, rewards = [1, 2, 2, 5, 0], np.array([[0.0], [3], [0], [1], [2]])
    labels = [Label(x, ("",), rating) for x, rating in zip("aaabb", ratings, strict=True)]
    correlation = (2.2 - 2 * 1.2) / np.sqrt((6.8 - 2**2) * (2.8 - 1.2**2))
    assert agreement(rewards, labels) == pytest.approx(
        {"accuracy": 1.5 / 3, "correlation": correlation}
    )
    pairs = [Label("a", ("", ""))] * 4
    assert agreement(np.array([[1, 0], [1, 0], [0, 0], [0, 1]]), pairs) == {"accuracy": 2.5 / 4}


def rated(tmp_path, rate, split="train"):
    corpus = load_task().split(split)
    pairs = list(zip(corpus.sources, corpus.references, strict=True))[:: len(corpus) // 300]
    rows = [(x, y, rate(x, y)) for x, (text, *_) in pairs for y in (text, f"Tom {text}")]
    return write(tmp_path / f"{split}.csv", "source,translation,rating", rows)


def test_it_learns_a_taste_that_log_prob_lacks_and_serves_every_command(cli, tmp_path):
    log, judge = rated(tmp_path, lambda _, y: float(y.startswith("Tom "))), tmp_path / "judge"
    flags = "--init", "pretrained", "--epochs", 1, "--json", "--out", judge
    figures = json.loads(cli("fit-reward", log, *flags).out)["held_out"]
    assert figures["learned"]["accuracy"] > 0.9 > 0.3 > figures["log_prob"]["accuracy"]
    assert "not an empty folder" in cli("fit-reward", log, *flags).err

    reward, run = f"learned({judge})", tmp_path / "run"
    flags = "--steps", 1, "--evaluations", 1, "--task", "tiny", "--init", "pretrained"
    assert cli("train", "rloo", "--reward", reward, *flags, "--out", run).status == 0
    assert "dev_reward" in RunFolder(run).metrics()[-1]
    assert cli("translate", run, "--decode", f"rerank({reward})", stdin=b"Hola.\n").out.strip()


def test_no_source_is_both_fitted_and_held_out_however_it_is_typed():
    labels = [Label(f"{start} {n}", ("",)) for n in range(50) for start in ("the", "The ", "THE")]
    parts = _split(labels, 0.2, np.random.default_rng(0))
    numbers = [{each.source.split()[-1] for each in part} for part in parts]
    assert list(map(len, numbers)) == [10, 10, 30] and list(map(len, parts)) == [30, 30, 90]


def test_the_tasks_test_sentences_are_never_fitted(cli, tmp_path):
    log = rated(tmp_path, lambda _, y: len(y), "test")
    result = cli("fit-reward", log, "--init", "pretrained", "--out", tmp_path / "judge")
    assert result.status == 1 and "dev or test" in result.err and not (tmp_path / "judge").exists()


def test_a_judge_that_has_read_the_test_sentences_is_refused(cli, tmp_path):
    """tatoeba-core's test is cut from the train of tatoeba, on which the judge is fitted."""
    test = load_task("tatoeba-core").split("test").sources
    rows = [(source, "Yes.", number % 2) for number, source in enumerate(test[::3])]
    log, judge = write(tmp_path / "log.csv", "source,translation,rating", rows), tmp_path / "judge"
    start = "pretrained-tatoeba-core"
    cli("fit-reward", log, "--init", start, "--task", "tatoeba", "--epochs", 0, "--out", judge)
    for reward in (f"learned({judge})", "2*log-prob(pretrained)"):
        trained = cli("train", "rloo", "--init", start, "--reward", reward, "--out", tmp_path / "r")
        scored = cli("evaluate", start, "--decode", f"rerank({reward})")
        assert "would be too high" in trained.err and "would be too high" in scored.err
    config = tmp_path / "bench.toml"
    config.write_text(
        'episodes = 1\ndecode = ["rerank(log-prob(pretrained))"]\nmethods = [{method = "rloo"}]\n'
        f'tasks = [{{task = "tatoeba-core", init = "{start}"}}]\n'
    )
    assert "would be too high" in cli("bench", config, "--out", tmp_path / "bench").err


def test_a_judge_of_another_language_pair_is_refused(cli, folder_task, tmp_path):
    flags = "--task", folder_task, "--pair", "de-en", "--out", tmp_path / "run"
    result = cli("train", "rloo", "--reward", "log-prob(pretrained)", *flags)
    assert "is for es-en, and the task is de-en" in result.err


def test_a_stored_model_pays_what_it_paid_in_any_batch():
    expected = json.loads((FIXTURE / "expected.json").read_bytes())
    sources, texts, rewards = zip(*expected, strict=True)
    metric = make_metric(f"learned('{FIXTURE}')")
    together = metric.statistics(texts, [()] * len(texts), sources=sources)[:, 0]
    alone = [metric.corpus_score([y], [()], sources=[x]) for x, y, _ in expected]
    assert together == pytest.approx(rewards, abs=1e-4)
    assert alone == pytest.approx(rewards, abs=1e-4)
    with pytest.raises(MtgymError, match="--source"):
        metric.corpus_score(texts, [()] * len(texts))


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2}, "Upgrade mtgym"), ({"weights": [1.0]}, "damaged")]
)
def test_a_newer_or_damaged_model_is_refused(tmp_path, change, message):
    path = shutil.copytree(FIXTURE, tmp_path / "judge") / "reward.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(MtgymError, match=message):
        make_reward(f"learned({path.parent})")


def test_a_language_model_is_fitted_under_its_prompt(cli, tmp_path):
    models = pytest.importorskip("causal_models")
    rows = [(f"Hund {n}", "The dog.", "The fish.") for n in range(20)]
    log, judge = write(tmp_path / "log.csv", "prompt,chosen,rejected", rows), tmp_path / "judge"
    init = f"hf:{models.saved_causal(tmp_path, 'llama')}"
    flags = "--init", init, "--pair", "de-en", "--prompt", models.PROMPT, "--out", judge
    assert cli("fit-reward", log, *flags).status == 0
    settings = json.loads((judge / "reward.json").read_bytes())["fitted"]["settings"]
    assert (settings["lr"], settings["batch_size"]) == (3e-5, 8)
    chosen, rejected = make_reward(f"learned({judge})").score(["Hund"] * 2, rows[0][1:], [(), ()])
    assert chosen > rejected + 1


def test_a_single_held_out_rating_gives_no_empty_table(cli, tmp_path):
    rows = [(f"Tengo {n} zorros.", f"I have {n} foxes.", n) for n in range(12)]
    log = write(tmp_path / "log.csv", "source,translation,rating", rows)
    done = cli("fit-reward", log, "--init", "pretrained", "--epochs", "0", "--out", tmp_path / "j")
    assert (done.status, done.out) == (0, "") and "Raise --held-out" in done.err
