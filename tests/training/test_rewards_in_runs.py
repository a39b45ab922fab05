import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.models import Checkpoint, Sequences, TransformerConfig
from mtgym.plugins import load_object
from mtgym.rewards import RewardError
from mtgym.training import RunFolder, RunSettings, evaluate, load_method, train
from oracles import sentence_bleu, table_context, table_run

TINY = RunSettings(task="tiny", model=TransformerConfig(16, 2, 32, 1, 1), steps=6, evaluations=3)
RLOO = load_method("rloo")(batch_size=3, samples=8)
EXAMPLES = Path(__file__).parents[2] / "examples"
USER_FILE = """
from collections import Counter, deque
import numpy as np
from gymnasium.vector import VectorRewardWrapper
from gymnasium.wrappers import vector
from mtgym.rewards import Reward, batched

calls, broken = [], []

@batched
def letters(sources, hypotheses, references):
    calls.append(len(sources))
    return [np.nan if broken else len(text) for text in hypotheses]

def fragile(source, hypothesis, references):
    return 1 / (not broken)

class Fragile(Reward):
    def score(self, sources, hypotheses, references):
        return np.full(len(sources), np.nan if broken else 1.0)

class Moody(VectorRewardWrapper):
    def __init__(self, envs):
        super().__init__(envs)
        self.rng, self.seen, self.recent = np.random.default_rng(0), Counter(), deque(maxlen=9)

    def rewards(self, rewards):
        self.seen["steps"] += 1
        self.recent.append(self.rng.random())
        return rewards * sum(self.recent) / self.seen["steps"]

class Late(VectorRewardWrapper):
    def rewards(self, rewards):
        self.recent = deque([1])
        return rewards

class SeededLate(VectorRewardWrapper):
    def rewards(self, rewards):
        self.rng = np.random.default_rng(5)
        return rewards + self.rng.random()

class Hoarding(VectorRewardWrapper):
    def __init__(self, envs):
        super().__init__(envs)
        self.kept = {}

    def rewards(self, rewards):
        self.kept[len(self.kept)] = object()
        return rewards

class Counting(Late):
    count = 0
    def state_dict(self): return {"count": 7}
    def load_state_dict(self, state): self.count = state["count"]

def normalize(envs): return vector.NormalizeReward(envs, gamma=1.0)
def clip(envs): return vector.ClipReward(envs, 0.0, 0.5)
def double(envs): return vector.TransformReward(envs, lambda rewards: 2 * rewards)
def record(envs): return vector.RecordEpisodeStatistics(envs)
def per_step(step): return 1.0
def constant(source, hypothesis, references): return 1.0
def not_tiny(source, hypothesis, references): return 1 / (source != "gato negro")
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USER_FILE)
    monkeypatch.chdir(tmp_path)


def episodes(context, *texts):
    encode, end = context.tokenizer.encode, context.tokenizer.eos_id
    return Sequences.from_lists([[*encode(text), end][:4] for text in texts])


def outcome(run):
    weights = torch.nn.utils.parameters_to_vector(Checkpoint.load(run.last).decoder.parameters())
    records = [{k: v for k, v in each.items() if "second" not in k} for each in run.metrics()]
    return weights.tolist(), records


def test_a_resumed_run_equals_an_unbroken_one_and_evaluation_disturbs_nothing(mine, tmp_path):
    settings = replace(
        TINY,
        reward="noisy(corpus-bleu) + withheld(chrf)",
        shaping="potential(gleu)",
        wrapper=("mine.py:record", "mine.py:normalize", "mine.py:Moody"),
    )

    def interrupt(record):
        if record["steps"] == 3:
            raise KeyboardInterrupt

    whole = outcome(train(RLOO, "whole", settings))
    with pytest.raises(KeyboardInterrupt):
        train(RLOO, "broken", settings, on_step=interrupt)
    assert outcome(train(RLOO, "broken", settings, resume=True)) == whole
    assert outcome(train(RLOO, "unwatched", replace(settings, evaluations=1)))[0] == whole[0]


def resumed_after_a_rollout(wrapper):
    old, new = (table_run(RLOO, wrapper=f"mine.py:{wrapper}") for _ in range(2))
    old.context.rollout(old.context.batch([0]))
    new.load_state_dict(old.state_dict())
    return old.context.envs, new.context.envs


def test_a_wrapper_may_save_itself_or_make_its_generator_late(mine):
    assert resumed_after_a_rollout("Counting")[1].count == 7
    old, new = resumed_after_a_rollout("SeededLate")
    assert old.rng.random() == new.rng.random()


@pytest.mark.parametrize("lost", ["Late.recent", "Hoarding.kept"])
def test_resuming_is_refused_where_it_would_lose_a_wrappers_state(mine, lost):
    with pytest.raises(MtgymError, match=f"Cannot resume: {lost}"):
        resumed_after_a_rollout(lost.split(".")[0])


def test_parts_and_the_dev_reward_are_logged_beside_the_true_metrics(tmp_path):
    run = train(RLOO, tmp_path / "run", replace(TINY, reward="bleu - 0.1*length", steps=1))
    last, result = run.metrics()[-1], evaluate(run.last, split="dev")
    assert last["score"] == pytest.approx(last["score/bleu"] - 0.1 * last["score/length"], abs=1e-6)
    bleu = np.mean(list(map(sentence_bleu, result.hypotheses, result.references)))
    words = np.mean([len(text.split()) for text in result.hypotheses])
    assert last["dev_reward/bleu"] == pytest.approx(bleu)
    assert last["dev_reward"] == pytest.approx(bleu - 0.1 * words)
    assert last["dev_chrf"] == result.scores.chrf


def test_the_history_moves_between_updates_and_never_among_siblings():
    def paid_for_cat(sibling):
        context = table_context(RLOO, reward="corpus-bleu")
        batch = context.batch([0])
        context.play(batch, episodes(context, "a black cat"))
        context.next_batch(1)
        # More siblings than the environment has rows, and then a second play, as in SCST.
        first = context.play(batch, episodes(context, *[sibling] * 300, "a cat"))
        second = context.play(batch, episodes(context, "a cat"))
        context.next_batch(1)
        later = context.play(batch, episodes(context, "a cat"))
        return [each.scores[-1].item() for each in (first, second, later)]

    poor, good = paid_for_cat(""), paid_for_cat("a black cat sleeps")
    assert poor[0] == poor[1] == good[0] == good[1]
    assert poor[2] != good[2]


def test_direct_calls_draw_from_the_same_noise_as_the_environment():
    direct, mixed = (table_context(RLOO, reward="noisy(bleu)") for _ in range(2))
    texts = ["gato negro"], ["black cat"], [["black cat"]]
    expected = [direct.reward.score(*texts).item() for _ in range(2)]
    first = mixed.reward.score(*texts).item()
    second = mixed.play(mixed.batch([1]), episodes(mixed, "black cat")).scores.item()
    assert [first, second] == pytest.approx(expected)
    assert len({1.0, *expected}) == 3


def test_a_rollout_calls_a_batched_reward_once(mine):
    context = table_context(RLOO, reward="2*mine.py:letters")
    rollout = context.rollout(context.batch([1]), samples=600)
    assert len(rollout.sequences.lengths.unique()) == 4
    assert load_object("mine.py:calls") == [len(set(rollout.hypotheses))]
    assert rollout.scores.tolist() == [2 * len(text) for text in rollout.hypotheses]


@pytest.mark.parametrize(
    "setting",
    [
        {"reward": "mine.py:fragile"},
        {"reward": "noisy(mine.py:letters)"},
        {"reward": "mine.py:Fragile"},
        {"shaping": "potential(mine.py:letters)"},
    ],
    ids=str,
)
def test_a_failing_reward_stops_the_run_and_the_checkpoint_stays(setting, mine):
    folder, saved = RunFolder("run"), []

    def break_it(record):
        if record["steps"] == 2:
            saved.append(folder.last.read_bytes())
            load_object("mine.py:broken").append(True)

    with pytest.raises(RewardError, match=r"source '.*gato.*', hypothesis '"):
        train(RLOO, "run", replace(TINY, **setting), on_step=break_it)
    assert [folder.last.read_bytes()] == saved


def test_wrappers_apply_in_order(mine):
    context = table_context(RLOO, wrapper=("mine.py:clip", "mine.py:double", "mine.py:double"))
    rollout = context.play(context.batch([1]), episodes(context, "black cat", ""))
    assert rollout.rewards.tolist() == [[0, 0, 2], [0, 0, 0]]
    assert rollout.scores.tolist() == [1, 0]
    with pytest.raises(MtgymError, match=r"mine\.py:fragile raised TypeError"):
        _ = table_context(RLOO, wrapper=("mine.py:fragile",)).envs


@pytest.mark.parametrize("rows", [32, 256])
def test_idle_rows_change_only_the_scale_of_normalize_reward(rows, mine):
    context = table_context(RLOO, wrapper=("mine.py:normalize",))
    for _ in range(20):
        rollout = context.play(context.batch([1]), episodes(context, *["black cat"] * rows))
    # Of the 3 · 256 returns that the wrapper sees in a rollout, `rows` are 1 and the rest 0.
    share = rows / (3 * 256)
    assert rollout.totals.flatten().tolist() == pytest.approx(
        [(share * (1 - share)) ** -0.5] * rows, rel=1e-3
    )


def test_normalize_reward_soon_scales_a_rollouts_episodes_alike(mine):
    context = table_context(RLOO, reward="chrf", wrapper=("mine.py:normalize",))
    for _ in range(30):
        rollout = context.rollout(context.batch([0, 1, 2]), samples=32)
    scales = (rollout.totals.flatten() / rollout.scores)[rollout.scores > 0]
    assert scales.max() / scales.min() < 1.02


def check(cli, *flags):
    result = cli("check-reward", "--task", "tiny", "--json", *flags)
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_check_reward_passes_a_potential_and_shows_what_sacrebleu_pays(cli):
    report = check(cli, "--shaping", "potential")
    assert report["keeps_total"] and report["keeps_optimal_policy"] and not report["hackable_by"]
    earned = {each["policy"]: each for each in report["earnings"]}
    assert (earned["the reference"]["total"], earned["nothing"]["total"]) == pytest.approx((1, 0))
    references = "a black cat sleeps", "black cat", "a cat sleeps"
    expected = np.mean([sentence_bleu("cat cat cat cat", (each,)) for each in references])
    assert earned["a repeated word"]["reward"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "keeps_total", "keeps_optimum"),
    [
        (["--wrapper", "mine.py:double"], False, True),
        (["--wrapper", "mine.py:clip"], False, False),
        (["--shaping", "0.001*bonus(mine.py:per_step)"], False, True),
        (["--shaping", "bonus(mine.py:per_step)"], False, False),
        (["--reward", "noisy(mine.py:constant)", "--wrapper", "mine.py:double"], False, True),
    ],
)
def test_check_reward_tells_the_total_from_the_optimum(
    flags, keeps_total, keeps_optimum, cli, mine
):
    report = check(cli, *flags)
    assert (report["keeps_total"], report["keeps_optimal_policy"]) == (keeps_total, keeps_optimum)


def test_check_reward_names_the_hack(cli, mine, folder_task):
    flags = "--task", folder_task, "--pair", "de-en", "--tokenizer", "words"
    out = cli("check-reward", *flags, "--reward", "bleu - 0.3*length").out
    assert "Hackable. Paid at least as much as the reference: nothing, one full stop." in out
    out = cli("check-reward", *flags, "--reward", "mine.py:not_tiny").out
    assert "could not be checked on tiny" in out


def run_example(name, monkeypatch, *flags):
    monkeypatch.setattr(sys, "argv", [name, "--steps", "2", *flags])
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_the_custom_reward_example_prints_its_own_reward_on_dev(capsys, monkeypatch):
    overlap = run_example("custom_reward", monkeypatch)["word_overlap"]
    start = evaluate("pretrained", split="dev")
    paid = overlap.score(start.sources, start.hypotheses, start.references).mean()
    first = capsys.readouterr().out.splitlines()[0]
    assert f"dev BLEU {start.scores.bleu:5.1f}  word overlap {paid:.3f}" in first


def test_in_the_shaping_example_only_the_bonus_changes_the_total(capsys, monkeypatch):
    run_example("shaping_experiment", monkeypatch, "--task", "tiny")
    lines = map(str.split, capsys.readouterr().out.splitlines())
    is_total_kept = {words[0]: words[-3] == words[-1] for words in lines}
    assert is_total_kept == {"none": True, "potential": True, "bonus": False}
