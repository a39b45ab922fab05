import warnings
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from mtgym import MtgymError
from mtgym.data import load_task
from mtgym.envs import evaluate_policy
from mtgym.models import Checkpoint
from mtgym.models.history import TrainedOn
from mtgym.problems import first_word
from mtgym.search import Translator

SIMULTANEOUS, SHORTLIST = "mtgym/Simultaneous-v0", "mtgym/Shortlist-v0"
MODELS = {SIMULTANEOUS: "pretrained-simultaneous", SHORTLIST: "pretrained"}
both = pytest.mark.parametrize("env_id", MODELS)


@both
def test_the_checkers_pass_without_a_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id, split="dev", render_mode="ansi")
        check_env(env.unwrapped)
        check_for_sb3(env)


@both
@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_row_equals_a_single_environment(env_id, mode):
    native = gym.make_vec(env_id, 3, split="dev", autoreset_mode=mode)
    singles = gym.make_vec(env_id, 3, "sync", vector_kwargs={"autoreset_mode": mode}, split="dev")
    generator, endings = np.random.default_rng(0), 0
    assert data_equivalence(native.reset(seed=5)[1], singles.reset(seed=5)[1])
    for _ in range(40):
        actions = generator.integers(2, size=3)
        (seen, *rest), (expected, *others) = native.step(actions), singles.step(actions)
        np.testing.assert_allclose(seen, expected, atol=1e-3)
        assert data_equivalence(tuple(rest[:3]), tuple(others[:3]))
        ended, info, other = rest[1], rest[3], others[3]
        assert info.keys() == other.keys()
        for key in ("hypothesis", "delays", "statistics", "read", "written", "index"):
            last, theirs = (each.get("final_info", each).get(key) for each in (info, other))
            assert data_equivalence(last, theirs)
        endings += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            first = [each.reset(options={"reset_mask": ended})[0] for each in (native, singles)]
            np.testing.assert_allclose(*first, atol=1e-3)
    assert endings > 3


@both
@pytest.mark.parametrize("mode", AutoresetMode)
def test_without_text_every_info_has_the_same_numbers(env_id, mode):
    def layout(info):
        return {k: layout(v) if isinstance(v, dict) else v.dtype.kind for k, v in info.items()}

    envs = gym.make_vec(env_id, 2, split="dev", autoreset_mode=mode, text_info=False)
    first = layout(envs.reset(seed=0)[1])
    steps = [envs.step(np.zeros(2, np.int64)) for _ in range(25)]
    assert any(step[2].any() for step in steps)
    assert all(layout(step[4]) == first for step in steps)
    assert "'O'" not in repr(first)


@both
def test_always_taking_action_0_is_greedy_decoding(env_id):
    envs = gym.make_vec(env_id, 256, split="dev", autoreset_mode="Disabled")
    played = evaluate_policy(first_word, envs)
    assert played.hypotheses == Translator.load(MODELS[env_id]).translate(played.sources)


def test_agents_draw_only_sentences_that_the_warm_start_has_not_read():
    task, drawable = load_task(), gym.make(SHORTLIST).unwrapped.drawable
    drawn = {task.split("train").sources[index] for index in drawable}
    assert drawn == set(task.split("train").sources) - set(task.split("warmup").sources)


def _also_trained_on(name, split):
    checkpoint = Checkpoint.load(name)
    entry = TrainedOn("gone", "es-en", "other", sample=load_task().split(split).sample)
    return replace(checkpoint, history=(*checkpoint.history, entry))


@both
def test_a_model_that_has_read_the_test_set_is_refused(env_id):
    with pytest.raises(MtgymError, match="trained on sentences of tatoeba test"):
        gym.make(env_id, init=_also_trained_on(MODELS[env_id], "test"), split="test")


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        (SHORTLIST, {"init": "pretrained-full"}, "trained on sentences of tatoeba train"),
        (
            SIMULTANEOUS,
            {"init": MODELS[SIMULTANEOUS], "task": "tatoeba-core", "split": "test"},
            "trained on sentences of tatoeba-core test",
        ),
        (SIMULTANEOUS, {"init": "pretrained"}, "--decoder-class left-to-right"),
        (SIMULTANEOUS, {"task": "tatoeba-core"}, "No frozen model ships for tatoeba-core"),
        (SIMULTANEOUS, {"init": "nowhere"}, "No checkpoint at nowhere"),
        (SHORTLIST, {"init": "pretrained", "pair": "en-es"}, "translates es-en, not en-es"),
        (SIMULTANEOUS, {"lag_wieght": 1}, "Did you mean 'lag_weight'"),
        (SIMULTANEOUS, {"lag_weight": -1}, "lag_weight must be"),
        (SHORTLIST, {"k": 1, "split": "dev"}, "k must be an integer from 2"),
    ],
)
def test_unsuitable_arguments_are_refused(env_id, options, message):
    with pytest.raises(MtgymError, match=message):
        gym.make(env_id, **options)


@both
def test_an_illegal_action_is_refused(env_id):
    env = gym.make(env_id, split="dev")
    env.reset(seed=0)
    with pytest.raises(MtgymError, match="An action must be from 0 to"):
        env.step(env.action_space.n)
