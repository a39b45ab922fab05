import json
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
import sacrebleu
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.data import Corpus, load_task
from mtgym.envs import evaluate_policy
from mtgym.metrics.latency import latency
from mtgym.models import Checkpoint, LeftToRight, PrefixTree, Sequences, TransformerConfig
from mtgym.problems import (
    at_random,
    feature,
    gain_over_wait_k,
    low_regret,
    read_all,
    wait_k,
    write_simuleval,
)
from mtgym.problems.stepper import Stepper
from mtgym.training import RunSettings, evaluate, train
from mtgym_baselines.mle import MaximumLikelihood

ID, MODEL = "mtgym/Simultaneous-v0", "pretrained-simultaneous"
START = "Creo que mi hermano"
ENDINGS = ["", " no", " tiene un perro.", " está aquí, pero no quiere hablar con nadie hoy."]


def _task(*sources):
    corpus = Corpus(list(sources), [("I think so.",)] * len(sources), "own")
    return load_task().with_splits({"own": corpus})


@pytest.fixture(scope="module")
def env():
    task = _task(*(START + ending for ending in ENDINGS))
    return gym.make(ID, task=task, split="own", lag_weight=0.1, render_mode="ansi").unwrapped


@settings(derandomize=True, max_examples=25, deadline=None)
@given(actions=st.lists(st.sampled_from([0, 1, 1]), max_size=12))
def test_unread_words_never_change_an_observation(env, actions):
    """Nor does whether there are any: the first source ends where the others go on."""

    def until_they_part(index):
        observation, info = env.reset(options={"index": index})
        seen = []
        for action in [*actions, 1]:
            if info["read"] > 4 or feature(observation, "source_ended"):
                break
            seen.append((observation.tobytes(), info["read"], info["written"], env.render()))
            observation, *_, info = env.step(action)
        return seen

    first, *others = map(until_they_part, range(len(ENDINGS)))
    assert all(each == first for each in others)


def test_stepping_row_by_row_equals_training_under_the_same_schedule():
    model, sources = Checkpoint.load(MODEL).decoder, [[9, 30, 12, 4], [50, 7, 4]]
    targets, schedules = [[8, 21, 5], [17, 6, 40]], [[1, 3, 3], [2, 2, 3]]
    tree = PrefixTree(Sequences.from_lists(targets), torch.arange(2), 2)
    with torch.no_grad():
        state = model.encode(Sequences.from_lists(sources))
        expected = model._read_hidden(state, tree, torch.tensor(schedules).flatten()).view(2, 3, -1)
    stepper = Stepper(model, 2, 6)
    for rows in map(np.array, ([1], [0, 1], [0, 1], [0])):
        at = [(row, stepper.written[row]) for row in rows]
        if due := [(row, t) for row, t in at if schedules[row][t] > stepper.read[row]]:
            pieces = [sources[row][stepper.read[row] : schedules[row][t]] for row, t in due]
            stepper.feed(np.array([row for row, _ in due]), pieces)
        hidden = stepper.likeliest(rows, 1)[2]
        np.testing.assert_allclose(hidden, [expected[place].numpy() for place in at], atol=1e-4)
        stepper.write(rows, [targets[row][t] for row, t in at])


def test_wait_2_is_paid_its_bleu_less_its_lag_and_shows_who_waited(env):
    observation, info = env.reset(options={"index": 2})
    assert (info["read"], info["written"]) == (1, 0)
    rewards, ended = [], False
    while not ended:
        observation, reward, ended, _, info = env.step(wait_k(2)(observation))
        rewards.append(reward)
    words = info["hypothesis"].split()
    assert info["delays"] == tuple(min(2 + i, 7) for i in range(len(words)))
    assert info["statistics"] == latency(info["delays"], 7, 3)
    assert rewards == pytest.approx(
        [0] * (len(rewards) - 1) + [info["score"] - 0.1 * info["statistics"]["dal"]]
    )
    lines = env.render().splitlines()
    assert lines[:2] == [f"Creo que | {words[0]}", f"mi       | {words[1]}"]


@pytest.mark.parametrize("action", [0, 1])
def test_an_episode_ends_only_after_the_whole_source(env, action):
    env.reset(options={"index": 3})
    while not (step := env.step(action))[2]:
        pass
    info = step[4]
    assert info["read"] == len((START + ENDINGS[3]).split())
    assert len(info["delays"]) == info["written"] == len(info["hypothesis"].split()) > 0
    assert info["delays"][0] == (1 if action else info["read"])


def test_the_log_holds_what_was_scored(tmp_path):
    task = _task("Tengo un perro.", "¿Dónde está mi libro?", "")
    played = evaluate_policy(at_random(), gym.make(ID, task=task, split="own"))
    write_simuleval(played, tmp_path)
    log = list(map(json.loads, (tmp_path / "instances.log").read_text().splitlines()))
    assert [each["source_length"] for each in log] == [3, 4, 0]
    lags = [latency(each["delays"], each["source_length"])["dal"] for each in log]
    assert played.statistics["dal"] == pytest.approx(np.mean(lags))
    texts = [[each[key] for each in log] for key in ("prediction", "reference")]
    assert played.scores.bleu == pytest.approx(sacrebleu.corpus_bleu(texts[0], texts[1:]).score)

    write_simuleval(played, tmp_path)  # its own files may be replaced
    (tmp_path / "config.yaml").write_text("mine: 1")
    with pytest.raises(MtgymError, match="would be lost"):
        write_simuleval(played, tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine: 1"


@pytest.fixture(scope="module")
def some_of_dev():
    task = load_task()
    options = {"task": task.with_splits({"own": task.split("dev").every_tenth()}), "split": "own"}
    return gym.make_vec(ID, 128, autoreset_mode="Disabled", **options), options


@pytest.mark.skipif(not shutil.which("simuleval"), reason="SimulEval is not on the PATH")
def test_simuleval_gives_our_figures_from_our_log(some_of_dev, tmp_path):
    played = evaluate_policy(at_random(), some_of_dev[0])
    write_simuleval(played, tmp_path)
    lags = ["DAL", "LAAL", "AL", "AP"]
    command = ["simuleval", "--score-only", "--output", tmp_path, "--latency-metrics", *lags]
    header, row = subprocess.check_output(command, text=True).splitlines()[-2:]
    theirs = dict(zip(header.lower().split(), map(float, row.split()[1:]), strict=True))
    first = [each[0] for each in played.references]
    bleu = sacrebleu.corpus_bleu(played.hypotheses, [first]).score
    assert theirs == pytest.approx({"bleu": bleu, **played.statistics}, abs=1e-3)


def test_the_gain_is_measured_from_the_line_between_two_waits(some_of_dev):
    envs, options = some_of_dev
    one, two, own = (evaluate_policy(p, envs) for p in (wait_k(1), wait_k(2), low_regret(0.3)))
    lags = [each.statistics["dal"] for each in (one, two, own)]
    share = (lags[2] - lags[0]) / (lags[1] - lags[0])
    on_curve = (1 - share) * one.scores.bleu + share * two.scores.bleu
    assert 0 < share < 1
    assert gain_over_wait_k(own, **options) == pytest.approx(own.scores.bleu - on_curve)
    assert own.scores.bleu > on_curve + 2  # so the shipped model's regrets are informative
    with pytest.raises(MtgymError, match="not of tatoeba dev"):
        gain_over_wait_k(own, split="dev")


def test_text_without_spaces_is_refused():
    with pytest.raises(MtgymError, match="Put spaces between"):
        gym.make(ID, task=_task("我有一只狗。"), split="own")


def test_mle_trains_a_model_that_leaves_the_agents_sentences_unread(
    folder_task, tmp_path, monkeypatch
):
    read, score = set(), LeftToRight.score_while_reading

    def recording(self, sources, targets):
        read.update(map(tuple, sources.tolist()))
        return score(self, sources, targets)

    monkeypatch.setattr(LeftToRight, "score_while_reading", recording)
    shape = {"model": TransformerConfig(16, 2, 16, 1, 1), "decoder_class": "left-to-right"}
    run = RunSettings(task=str(folder_task), pair="de-en", steps=10, evaluations=1, **shape)
    path = train(MaximumLikelihood(batch_size=16), tmp_path / "run", run).path
    env = gym.make(ID, init=path).unwrapped
    sources = list(map(tuple, env.dataset.source_ids))
    assert {sources[index] for index in env.drawable} == set(sources) - read

    # In subwords, and babbling up to the cap.
    played = evaluate_policy(read_all, gym.make(ID, init=path, split="dev"))
    for source, info in zip(played.sources, played.infos, strict=True):
        assert info["delays"] == (len(source.split()),) * len(info["hypothesis"].split())


def test_no_other_method_may_train_it(tmp_path):
    from mtgym_agents.rloo import LeaveOneOut

    with pytest.raises(MtgymError, match="only mle can train it"):
        train(LeaveOneOut(), tmp_path / "run", RunSettings(init=MODEL, steps=1, evaluations=1))


def test_the_commands_report_the_gain_write_the_log_and_show_who_waited(cli, tmp_path):
    task, run = tmp_path / "task", tmp_path / "run"
    task.mkdir()
    corpus = load_task().split("dev")
    for name, part in {"train": slice(0, None, 6), "dev": slice(1, None, 60)}.items():
        rows = zip(corpus.sources[part], corpus.references[part], strict=True)
        (task / f"{name}.tsv").write_text("".join(f"{s}\t{r[0]}\n" for s, r in rows), "utf-8")
    flags = ["--task", task, "--pair", "es-en", "--env", ID, "--env-option", f"init={MODEL}"]
    assert cli("train", "rloo", *flags, "--steps", 8, "--evaluations", 1, "--out", run).status == 0

    scored = cli("evaluate", run, "--split", "dev", "--json", "--simuleval", tmp_path / "log")
    figures, result = json.loads(scored.out), evaluate(run, split="dev")
    gain = gain_over_wait_k(result, task=task, pair="es-en", split="dev", init=MODEL)
    assert figures["over_wait_k"] == pytest.approx(gain)
    log = list(map(json.loads, (tmp_path / "log/instances.log").read_text().splitlines()))
    lags = [latency(each["delays"], each["source_length"])["dal"] for each in log]
    assert figures["dal"] == pytest.approx(np.mean(lags))

    episode = json.loads(cli("inspect", run, "--index", 15, "--seed", 0, "--json").out)
    assert {step["token"] for step in episode["steps"]} == {"read", "write"}
    sides = zip(*(line.split("|") for line in episode["frame"].splitlines()[:-1]), strict=True)
    texts = [" ".join(side).split() for side in sides]
    assert texts == [episode["source"].split(), episode["hypothesis"].split()]
