import gymnasium as gym
import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.rewards import BonusShaping, RewardError, Shaping, Step, batched

ID = "mtgym/Translation-v0"
END = 2
EPISODES = st.lists(st.sampled_from([0, 3, 4, 5, 6, 7]), max_size=4).map(lambda y: [*y, END][:4])


def paid(env, actions, index=0):
    env.reset(options={"index": index})
    steps = [env.step(action) for action in actions]
    return [step[1] for step in steps], steps[-1][-1]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "def letters(source, prefix, references): return len(prefix)\n"
        "def late(step): return step.position\n"
    )
    return path


@pytest.mark.parametrize(
    ("shaping", "gamma"),
    [
        ("potential", 1),
        ("0.5*potential(chrf) - potential(stars(ter) - length)", 1),
        (lambda source, prefix, references: len(prefix) ** 2 + 3, 1),
        (batched(lambda sources, prefixes, references: list(map(len, prefixes))), 1),
        ("potential(chrf, gamma=0.9)", 0.9),
    ],
)
@settings(max_examples=30)
@given(EPISODES)
def test_a_potential_keeps_the_discounted_return(shaping, gamma, actions):
    rewards, info = paid(gym.make(ID, task="tiny", shaping=shaping), actions)
    score = sacrebleu.sentence_bleu(info["hypothesis"], info["references"]).score / 100
    discounts = gamma ** np.arange(len(rewards))
    assert discounts @ rewards == pytest.approx(discounts[-1] * score, abs=1e-9)


def test_a_potential_and_a_bonus_by_hand(file):
    env = gym.make(ID, task="tiny", shaping=f"'{file}:letters' + 0.1*bonus('{file}:late')")
    rewards, info = paid(env, [*env.unwrapped.tokenizer.encode("black cat"), END], index=1)
    assert rewards == pytest.approx([5, 4 + 0.1, 1 - 9 + 0.2])
    assert info["score"] == 1


def test_a_bonus_sees_every_step():
    seen = []
    env = gym.make(ID, task="tiny", shaping=BonusShaping(lambda step: seen.append(step) or 0))
    (cat,) = env.unwrapped.tokenizer.encode("cat")
    paid(env, [cat, END], index=1)
    assert seen == [
        Step("gato negro", "", "cat", ("black cat",), cat, 0, False),
        Step("gato negro", "cat", "cat", ("black cat",), END, 1, True),
    ]


def test_vector_and_single_environments_agree_and_restore(file):
    options = {
        "task": "tiny",
        "reward": "bleu - 0.1*length",
        "shaping": f"potential + bonus('{file}:late')",
    }
    native, singles = gym.make_vec(ID, 3, **options), gym.make_vec(ID, 3, "sync", **options)
    native.reset(seed=0)
    singles.reset(seed=0)
    for actions in np.random.default_rng(0).integers(8, size=(40, 3)):
        ours, theirs = native.step(actions), singles.step(actions)
        np.testing.assert_equal(ours[1], theirs[1])
        np.testing.assert_equal(ours[-1].get("score/length"), theirs[-1].get("score/length"))

    native.reset(options={"index": 0})
    native.step([4, 5, 6])
    state = native.save_state()
    first = [native.step([action] * 3)[1] for action in (6, END)]
    native.restore_state(state)
    np.testing.assert_equal(first, [native.step([action] * 3)[1] for action in (6, END)])


@pytest.mark.parametrize(
    ("reward", "shaping"), [("corpus-bleu", "potential"), ("noisy(bleu)", "potential(bleu)")]
)
def test_scoring_prefixes_does_not_change_later_rewards(reward, shaping):
    def scores(shaping):
        env = gym.make(ID, task="tiny", reward=reward, shaping=shaping)
        env.reset(seed=0)
        return [paid(env, y)[1]["score"] for y in ([4, 5, END], [6, 4, 5, 6], [4, 5, END])]

    assert scores(shaping) == scores(None)
    assert scores(None)[0] != scores(None)[2]


@pytest.mark.parametrize(
    ("reward", "shaping", "message"),
    [
        ("noisy(bleu)", "potential", "give away"),
        ("chrf + withheld(bleu)", "0.5*potential", "give away"),
        ("bleu", "potental", "Did you mean 'potential'"),
        ("bleu", "chrf", r"write potential\(chrf\)"),
        ("bleu", "bonus(chrf)", "FILE.py:FUNCTION"),
        ("bleu", "potential(gamma=0.9) + potential", "same gamma"),
        ("bleu", 3, "A shaping is"),
    ],
)
def test_a_mistake_is_explained(reward, shaping, message):
    with pytest.raises(MtgymError, match=message):
        gym.make(ID, task="tiny", reward=reward, shaping=shaping)


class NotANumber(Shaping):
    def potential(self, sources, prefixes, references):
        return np.full(len(prefixes), np.nan)


@pytest.mark.parametrize("shaping", [NotANumber, lambda *_: 1 / 0, BonusShaping(lambda _: np.inf)])
def test_a_failure_names_its_sentence(shaping):
    env = gym.make(ID, task="tiny", shaping=shaping)
    with pytest.raises(RewardError, match="source 'gato negro', hypothesis 'cat'"):
        paid(env, env.unwrapped.tokenizer.encode("cat"), index=1)
