import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from mtgym import MtgymError
from mtgym.envs import VectorWindowObservation, WindowObservation, evaluate_policy

ID = "mtgym/Grammar-v0"


def test_it_shows_the_source_around_the_position_and_the_last_words():
    env = WindowObservation(gym.make("mtgym/Translation-v0", task="tiny"), radius=1, history=2)
    tokenizer = env.unwrapped.tokenizer
    gato, negro = tokenizer.encode_source("gato negro")
    black, cat = tokenizer.encode("black cat")
    start, end = tokenizer.bos_id, tokenizer.eos_id
    seen = [env.reset(options={"index": 1})[0]]
    root = env.unwrapped.save_state()
    seen += [env.step(black)[0], env.step(cat)[0]]
    assert [each.reshape(5, 8).argmax(axis=1).tolist() for each in seen] == [
        [start, gato, negro, start, start],
        [gato, negro, end, start, black],
        [negro, end, end, black, cat],
    ]
    assert all(each.sum() == 5 for each in seen)
    assert np.array_equal(env.restore_state(root), seen[0])


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_id_passes_gymnasiums_checks():
    env = gym.make(ID, render_mode="ansi", history=2)
    check_env(env)
    assert env.observation_space.dtype == np.float32
    assert gym.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_native_vector_environment_equals_single_ones(mode):
    native = gym.make_vec(ID, 3, autoreset_mode=mode)
    assert isinstance(native, VectorWindowObservation)
    plain = gym.make_vec(ID, 3, "sync", vector_kwargs={"autoreset_mode": mode})
    assert native.observation_space == plain.observation_space
    assert np.array_equal(native.reset(seed=4)[0], plain.reset(seed=4)[0])
    for actions in np.random.default_rng(0).integers(19, size=(40, 3)):
        (*got, info), (*wanted, plain_info) = native.step(actions), plain.step(actions)
        assert all(map(np.array_equal, got, wanted))
        ended = got[2]
        for row in np.flatnonzero(ended & (mode == "SameStep")):
            assert np.array_equal(info["final_obs"][row], plain_info["final_obs"][row])
        if mode == "Disabled" and ended.any():
            restarted = [each.reset(options={"reset_mask": ended})[0] for each in (native, plain)]
            assert np.array_equal(*restarted)


@pytest.mark.parametrize(
    "dials", ["", "reorder=3", "agreement=3", "fertility=3, agreement=3", "clauses=2, fertility=2"]
)
def test_the_default_window_settles_the_next_word(dials):
    env = gym.make(ID, task=f"grammar(words=7, {dials})".replace(", )", ")"))
    tokenizer, best = env.unwrapped.tokenizer, {}
    for index, (reference,) in enumerate(env.unwrapped.dataset.corpus.references[:60]):
        observation, _ = env.reset(options={"index": index})
        for action in [*tokenizer.encode(reference), tokenizer.eos_id]:
            assert best.setdefault(observation.tobytes(), action) == action
            observation, *_ = env.step(action)


def test_bad_arguments_are_named():
    with pytest.raises(MtgymError, match="radius must be"):
        gym.make(ID, radius=-1)
    with pytest.raises(MtgymError, match="needs a TranslationEnv"):
        WindowObservation(gym.make("CartPole-v1"))


def test_stock_ppo_learns_from_the_id_alone():
    envs = make_vec_env(lambda: gym.make(ID, task="grammar(words=7)"), 16, seed=0)
    agent = PPO("MlpPolicy", envs, 5e-3, n_steps=32, batch_size=256, n_epochs=4, seed=0)
    test = gym.make(ID, task="grammar(words=7)", split="test")
    before = evaluate_policy(agent, test).scores.chrf
    assert evaluate_policy(agent.learn(6_000), test).scores.chrf > before + 10


def test_torchrl_plays_the_single_and_the_vector_environment():
    envs = pytest.importorskip("torchrl.envs")
    for env in (
        gym.make(ID),
        gym.make_vec(ID, 4, autoreset_mode="Disabled"),
        gym.make_vec(ID, 4, autoreset_mode="SameStep", text_info=False),
        gym.make_vec("mtgym/Translation-v0", 4, task="grammar", autoreset_mode="Disabled"),
    ):
        wrapped = envs.GymWrapper(env, categorical_action_encoding=True)
        wrapped.set_seed(0)
        envs.check_env_specs(wrapped)
        after = wrapped.rollout(30, break_when_any_done=False)["next"]
        assert (after["terminated"].sum(dim=-2) >= 3).all()  # the cap is 10
        assert after["reward"][after["terminated"]].sum() > 0
        assert not after["reward"][~after["terminated"]].any()
