"""Entrants with their own loop."""

import csv
from pathlib import Path

import pytest
import sacrebleu

from mtgym.bench import run_benchmark
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.data import load_task
from small_benchmarks import HEAD, TASK, in_this_process, untimed

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCE = "The dog sleeps here."
LOOP = f"""
import copy, os, pickle, random
import numpy as np
from mtgym.envs import WindowObservation

def spend(trial):
    env = trial.make_env()
    while not trial.exhausted:
        env.reset()
        assert "references" not in env.step(env.tokenizer.eos_id)[4]
    return env

def fixed(trial, text={SENTENCE!r}):
    spend(trial)
    if os.environ.get("INTERRUPT") == str(trial.seed):
        raise KeyboardInterrupt
    return lambda sources: [text] * len(sources)

def word_by_word(trial):
    actions = [*(tokenizer := spend(trial).tokenizer).encode({SENTENCE!r}), tokenizer.eos_id]
    return lambda observation: actions[observation["prefix_length"][0]]

def flat(trial):
    end = spend(trial).tokenizer.eos_id
    trial.score_with(WindowObservation)
    return lambda observation: end + 0 * int(observation.sum())

def model(trial):
    trial.report(trial.warm_start())
    spend(trial)
    return trial.warm_start().decoder

def lucky(trial):
    envs = trial.make_vec(4)
    words = [*envs.reset()[1]["source"], str(random.random()), str(np.random.rand())]
    while not trial.exhausted:
        envs.step(envs.action_space.sample())
    return lambda sources: [" ".join(words)] * len(sources)

def greedy_for_more(trial):
    envs = copy.deepcopy(trial.make_vec(8, autoreset_mode="SameStep"))
    envs.reset()
    try:
        for _ in range(100):
            envs.step([envs.tokenizer.eos_id] * 8)
    except ValueError:
        return lambda sources: sources

def late(trial, batches):
    while not trial.exhausted:  # first, so that a slow start cannot decide what the time bought
        pass
    envs = trial.make_vec(8, autoreset_mode="SameStep")
    envs.reset()
    for _ in range(batches):
        envs.step([envs.tokenizer.eos_id] * 8)
    return lambda sources: sources

def elsewhere(trial):
    pickle.dumps(trial.make_env())

def forgetful(trial):
    spend(trial)

def one_string(trial):
    return lambda source: "text"

def by_source(trial):
    return lambda sources: dict.fromkeys(sources, "The dog")

def unordered(trial):
    return set

def peeks(trial):
    from dataclasses import replace
    from mtgym.models.history import TrainedOn
    task = trial.make_env().dataset.task
    read = TrainedOn(task.name, task.pair, "test", sample=task.split("test").sample)
    return replace(trial.warm_start(), history=(read,))

def idle(trial):
    return lambda sources: sources
"""


def script(name, extra=""):
    return f'[[methods]]\nscript = "loop.py:{name}"\nlabel = "{name}"\n{extra}\n'


@pytest.fixture
def run(project):
    (project.home / "loop.py").write_text(LOOP)
    return lambda *methods, head="": project.again(HEAD + head + TASK + "".join(methods))


def row(results, label):
    return next(each for each in results.tasks[0].rows if each.label == label)


def test_a_fixed_sentence_gets_sacrebleus_score_and_spends_the_budget(run, project, cli):
    run(script("fixed"), script("word_by_word"), script("flat"), head="beams = [1, 2]\n")
    assert "decodes by itself" in cli("report", project.out).out
    test = load_task(project.home / "my corpus", "de-en").split("test")
    references = [[each[0] for each in test.references]]
    with (project.out / "report/runs.csv").open() as file:
        rows = [each for each in csv.DictReader(file) if each["own_decoding"] == "1"]
    assert len(rows) == 3 * 2 * 2
    for each in rows:
        written = [SENTENCE * (each["label"] != "flat")] * len(test)
        assert float(each["bleu"]) == pytest.approx(
            sacrebleu.corpus_bleu(written, references).score
        )
        assert float(each["chrf"]) == pytest.approx(
            sacrebleu.corpus_chrf(written, references).score
        )
        assert (each["episodes"], each["reward_calls"]) == ("36", "36")  # the rest were repeats


def test_a_script_is_tuned_on_dev_and_a_new_decoding_does_not_run_it_again(run):
    tuned = script("fixed", f'choose.text = ["no", "{SENTENCE}"]')
    results, started = run(tuned)
    assert row(results, "fixed").settings["text"] == SENTENCE
    assert len(started) == 4  # two tries, the scoring of the chosen one, and the second seed
    assert not any("fixed" in label for label in run(tuned, head="beams = [2]\n")[1])


def test_a_model_that_a_script_returns_meets_every_decoding(run):
    results, _ = run(script("model"), head='decode = ["beam(3)", "mbr(chrf, samples=4)"]\n')
    start, own = results.tasks[0].rows[0].runs[0], row(results, "model").runs[0]
    assert own.test == start.test
    assert own.curve["episodes"] == (0, 36)  # one for each source, since repeats are free
    assert own.curve["dev_bleu"] == 2 * start.curve["dev_bleu"]


def test_an_interrupted_script_starts_again_and_finished_ones_are_kept(run, monkeypatch):
    monkeypatch.setenv("INTERRUPT", "2")
    with pytest.raises(KeyboardInterrupt):
        run(script("fixed"))
    monkeypatch.delenv("INTERRUPT")
    assert run(script("fixed"))[1] == ["fixed, seed 2"]


def test_a_seed_decides_a_scripts_run(run, project):
    first, _ = run(script("lucky"))
    written = {path.read_text() for path in project.out.glob("runs/lucky-*/test-*")}
    for path in project.out.glob("runs/lucky-*/run-summary.json"):
        path.unlink()
    assert untimed(run(script("lucky"))[0]) == untimed(first)
    assert {path.read_text() for path in project.out.glob("runs/lucky-*/test-*")} == written
    assert len(written) == 2
    assert all(92 < each.episodes <= 96 for each in row(first, "lucky").runs)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("greedy_for_more", "overspent"),
        ("elsewhere", "cannot go to another"),
        ("forgetful", "Got None"),
        ("one_string", "returns a string"),
        ("by_source", "returned a dict"),
        ("unordered", "returned a set"),
        ("peeks", "would be too high"),
    ],
)
def test_a_scripts_mistake_fails_its_runs_with_a_message(run, name, message):
    results, _ = run(script(name))
    assert [message in each for each in results.failures.values()] == [True, True]


def test_a_script_that_plays_on_after_its_seconds_fails(run):
    settings = 'settings = { seconds = 0.01, reward = "noisy(bleu)" }'  # so that repeats count
    results, _ = run(script("late", f"{settings}\nshow.batches = [1, 3]"))
    assert [each.episodes for each in row(results, "late batches=1").runs] == [8, 8]
    assert ["overspent: 16 episodes" in each for each in results.failures.values()] == [True, True]


def test_entrants_that_escape_the_count_or_the_scoring_are_cautioned_in_the_report(run):
    still = '[[methods]]\nmethod = "rloo"\nsettings = { lr = 0, batch_size = 4 }\n'
    results, _ = run(script("idle"), still)
    said = " ".join(cautions(results))
    assert "idle, seed 1: The script played no episode" in said
    assert "rloo, seed 1: LeaveOneOut never changed the model that is scored" in said


def test_the_example_scripts_run_and_the_own_network_learns(tmp_path):
    (tmp_path / "bench.toml").write_text(
        'episodes = 6000\nseeds = [1]\ncontrols = false\n[[tasks]]\ntask = "grammar"\n'
        "warm_start.steps = 1\n"
        f'[[methods]]\nscript = "{EXAMPLES}/own_ppo.py:main"\nlabel = "own"\n'
        'settings.shaping = "potential"\n'
        f'[[methods]]\nscript = "{EXAMPLES}/stock_sb3.py:main"\nsettings.episodes = 150\n'
    )
    with in_this_process():
        results = run_benchmark(tmp_path / "bench.toml", tmp_path / "out")
    assert results.failures == {}
    (own,) = (entry for entry in analyse(results)[0].entries if entry.label == "own")
    assert own.score("last", "bleu").mean > 10
