from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest
import sacrebleu
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from stable_baselines3.common.env_checker import check_env as check_env_sb3

from mtgym import MtgymError
from mtgym.metrics import Gleu
from mtgym.rewards import MetricReward, RewardError, batched, make_reward

ID = "mtgym/Translation-v0"
TEXTS = st.lists(st.sampled_from(["a", "A", "cat", "sat", "a猫", "."]), max_size=7).map(" ".join)
REFERENCES = st.lists(TEXTS.filter(bool), min_size=1, max_size=3)


def pay(reward, hypothesis, *references):
    return make_reward(reward).score(["source"], [hypothesis], [references]).item()


def bleu(**options):
    return lambda *texts: sacrebleu.sentence_bleu(*texts, **options).score / 100


def gleu(hypothesis, references):
    def ngrams(text):
        words = text.split()
        return [words[i:j] for j in range(len(words) + 1) for i in range(max(j - 4, 0), j)]

    def against(reference):
        ours, left = ngrams(hypothesis), ngrams(reference)
        size = len(left)
        for ngram in ours:
            if ngram in left:
                left.remove(ngram)
        matches = size - len(left)
        return min(matches / len(ours), matches / size) if ours else 0

    return max(map(against, references))


ORACLES = {
    "bleu(smooth=none)": bleu(smooth_method="none"),
    "bleu(smooth=add-k)": bleu(smooth_method="add-k"),
    "bleu(smooth=floor, smooth_value=0.3)": bleu(smooth_method="floor", smooth_value=0.3),
    "bleu(tokenize=zh,lowercase=true)": bleu(tokenize="zh", lowercase=True),
    "chrf++": lambda *texts: sacrebleu.sentence_chrf(*texts, word_order=2).score / 100,
    "gleu": gleu,
    "corpus-bleu": bleu(),  # while it has no history
    "-0.5*gleu + 2 * (bleu-1e-1*gleu)": lambda *texts: 2 * bleu()(*texts) - 0.7 * gleu(*texts),
}


@pytest.mark.parametrize("text", ORACLES)
@settings(max_examples=40)
@given(TEXTS, REFERENCES)
def test_a_named_reward_equals_its_oracle(text, hypothesis, references):
    expected = ORACLES[text](hypothesis, references)
    assert pay(text, hypothesis, *references) == pytest.approx(expected, abs=1e-12)


def test_corpus_gleu_pools_the_counts():
    # "a b" matches 3 of the 6 n-grams of "a b c", and "x" 0 of 1.
    assert Gleu().corpus_score(["a b", "x"], [["a b c"], ["y"]]) == pytest.approx(300 / 7)


@pytest.mark.parametrize(
    ("text", "hypothesis", "expected"),
    [
        ("length", "Yes, yes.", 4),
        ("length-error", "a b c", 1 / 4),
        ("length-error", "", 1),
        ("repetition", "A b a b a", 2 / 4),
        ("repetition(order=1)", "A b a b a", 3 / 5),
        ("repetition", "", 0),
        ("length-length-error", "a b c", 3 - 1 / 4),
        ("chrf+++chrf+length", "a b c d", 1 + 1 + 4),
        ("stars(0.1*length)", "a b c d", 0.5),
        ("stars(0.1*length, levels=2)", "a b c d", 0),
        ("stars(length)", "a b c d", 1),
        ("withheld(length, share=1, pay=-1)", "a", -1),
    ],
)
def test_worked_cases(text, hypothesis, expected):
    assert pay(text, hypothesis, "a b c d", "a b") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("belu", "Did you mean 'bleu'"),
        ("bleu + 0.1*repitition", "Did you mean 'repetition'"),
        ("corpus_bleu", "Did you mean 'corpus-bleu'"),
        ("bleu(smoth=floor)", "Did you mean 'smooth'"),
        ("bleu(smooth=flor)", "Did you mean 'floor'"),
        ("bleu(lowercase=maybe)", "true or false"),
        ("noisy(bleu, std=nan)", "must be a number"),
        ("noisy(bleu, 0.1)", "OPTION=VALUE"),
        ("stars(bleu, levels=2.5)", "whole number"),
        ("withheld(bleu, share=2)", "from 0 to 1"),
        ("noisy", r"as in noisy\(bleu\)"),
        ("bleu(chrf)", "only options"),
        ("bleu*2", r"at '\*2'"),
        ("noisy(bleu", "at the end"),
        ("", "expected a name"),
        ("(" * 2000, "too many brackets"),
        ("missing.py:f", "No such file"),
        ("mine.py", "FILE.py:NAME"),
        (None, "text, a function or a Reward"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_explained(text, message):
    with pytest.raises(MtgymError, match=message):
        make_reward(text)


@given(st.lists(st.sampled_from(["noisy(", "bleu", "std=", "2*", "chrf++", *"()+-,1 '"])))
def test_any_text_is_a_reward_or_a_clear_error(pieces):
    with suppress(MtgymError):
        assert np.isfinite(pay("".join(pieces), "a", "a b"))


def test_files_may_have_any_path(tmp_path):
    file = tmp_path / "my rewards (v2)+.py"
    file.write_text("def chars(source, hypothesis, references): return len(hypothesis)")
    assert pay(f"{file}:chars", "abc", "x") == 3
    assert pay(f"length - 2*'{file}:chars'", "abc", "x") == 1 - 6


def test_parts_are_in_info_unless_they_would_reveal_a_clean_score():
    reward = make_reward("2*mine - length + withheld(bleu + chrf, share=1)", mine=lambda *_: 5)
    env = gym.make(ID, task="tiny", reward=reward)
    env.reset()
    env.step(4)
    info = env.step(env.unwrapped.tokenizer.eos_id)[-1]
    assert {key: value for key, value in info.items() if key.startswith("score")} == {
        "score": 9,
        "score/mine": 5,
        "score/length": 1,
        "score/withheld(bleu+chrf,share=1)": 0,
        "score/withheld(bleu+chrf,share=1)/withheld": 1,
    }
    for text in ("noisy(bleu + chrf)", "stars(bleu + chrf)"):
        assert not make_reward(text).feedback(["s"], ["a"], [["a"]]).parts
        assert not isinstance(make_reward(text), MetricReward)


def test_noise_and_withholding_have_their_stated_distributions():
    texts = ["s"] * 4000, ["a"] * 4000, [["a"]] * 4000
    noisy, withheld = make_reward("noisy(bleu, std=0.3)"), make_reward("withheld(bleu, share=0.8)")
    twice = make_reward("noisy(bleu) - noisy(bleu)")
    for reward in (noisy, withheld, twice):
        reward.reset(0)
    scores = noisy.score(*texts)
    assert (scores.mean(), scores.std()) == pytest.approx((1, 0.3), abs=0.015)
    assert twice.score(*texts).std() == pytest.approx(0.1 * 2**0.5, abs=0.01)
    feedback = withheld.feedback(*texts)
    assert feedback.scores.mean() == pytest.approx(0.2, abs=0.02)
    assert (feedback.scores == 1 - feedback.parts["withheld"]).all()


@pytest.mark.filterwarnings("error")
def test_a_random_reward_with_a_history_follows_the_environments_seed():
    text = "withheld(noisy(corpus-bleu), share=0.3)"
    env = gym.make(ID, task="tiny", reward=text, shaping="potential(chrf)").unwrapped
    check_env(env)
    check_env_sb3(env)
    envs = gym.make_vec(ID, 4, task="tiny", reward=text)

    def paid_by_vector(seed):
        envs.reset(seed=seed, options={"index": 1})
        return [envs.step([action] * 4)[1].tolist() for action in (6, 2, 2, 5, 2)]

    def paid_by_single(seed):
        paid = []
        for each in (seed, None, None, None):
            env.reset(seed=each, options={"index": 1})
            paid += [env.step(action)[1] for action in (6, 2)]
        return paid

    for paid in (paid_by_vector, paid_by_single):
        assert paid(1) == paid(1) != paid(2)


@settings(max_examples=40)
@given(st.lists(st.tuples(TEXTS, TEXTS.filter(bool)), min_size=2, max_size=5))
def test_corpus_bleu_pays_the_effect_on_sacrebleus_corpus_score(pairs):
    reward, oracle = make_reward("corpus-bleu(memory=100000000)"), BLEU(effective_order=True)
    hypotheses, references = map(list, zip(*pairs, strict=True))
    n = len(pairs) - 1
    reward.score([""] * n, hypotheses[:n], [[each] for each in references[:n]])
    reward.settle()
    before = oracle.corpus_score(hypotheses[:n], [references[:n]]).score / 100
    after = oracle.corpus_score(hypotheses, [references]).score / 100
    expected = (n + 1) * (after - before) + before
    assert pay(reward, *pairs[-1]) == pytest.approx(expected, abs=1e-5)


def test_the_history_fades_to_its_memory():
    reward = make_reward("corpus-bleu(memory=3)")
    for hypothesis in ["x"] * 5 + ["a b c d"] * 100:
        pay(reward, hypothesis, "a b c d")
        reward.settle()
    # Three perfect sentences and an empty one: only the brevity penalty, exp(1 − 16/12), bites.
    assert pay(reward, "", "a b c d") == pytest.approx(4 * np.exp(-1 / 3) - 3)


@pytest.mark.parametrize("bad", [lambda: 1 / 0, lambda: np.nan, lambda: None, lambda: "1"])
@pytest.mark.parametrize("in_batches", [False, True])
def test_a_failure_names_its_sentence(bad, in_batches):
    def one(source, hypothesis, references):
        return bad() if source == "s5" else 1.0

    reward = make_reward(batched(lambda *lists: list(map(one, *lists))) if in_batches else one)
    with pytest.raises(RewardError, match=r"on source 's5', hypothesis 'h5'\.$"):
        reward.score([f"s{i}" for i in range(9)], [f"h{i}" for i in range(9)], [["r"]] * 9)


@pytest.mark.parametrize("result", [0.5, [0.5], np.ones((2, 2))])
def test_a_batched_reward_must_return_a_number_for_each_sentence(result):
    with pytest.raises(RewardError, match="source 's'"):
        batched(lambda *_: result).score(["s", "t"], ["a", "b"], [["r"]] * 2)
