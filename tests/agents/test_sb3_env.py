"""The `VecEnv`, the extractor for stock policies, and the examples."""

import runpy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sacrebleu
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from mtgym import MtgymError
from mtgym.envs import evaluate_policy
from mtgym.training import evaluate
from mtgym_agents.sb3 import BleuCallback, TokenExtractor, TranslationVecEnv, to_checkpoint

EXAMPLES = Path(__file__).parents[2] / "examples"
STOCK = {"features_extractor_class": TokenExtractor}


def tiny():
    return gym.make("mtgym/Translation-v0", task="tiny")


def test_an_episode_is_that_of_sb3s_own_vec_env_and_pays_sacrebleu():
    rng, rows = np.random.default_rng(0), 60
    own, theirs = TranslationVecEnv(rows, task="tiny"), DummyVecEnv([tiny] * rows)
    for env in (own, theirs):
        env.set_options([{"index": row % 3} for row in range(rows)])
    np.testing.assert_equal(own.reset(), dict(theirs.reset()))
    assert own.reset_infos == theirs.reset_infos

    playing, capped = np.ones(rows, bool), 0
    while playing.any():
        actions = rng.integers(own.action_space.n, size=rows)
        (seen, paid, done, infos), wanted = own.step(actions), theirs.step(actions)
        assert done[playing].tolist() == wanted[2][playing].tolist()
        assert paid[playing].tolist() == wanted[1][playing].tolist()
        for key in seen:
            np.testing.assert_equal(seen[key][playing & ~done], wanted[0][key][playing & ~done])
        for row in np.flatnonzero(playing & done):
            info = infos[row]
            np.testing.assert_equal(info, wanted[3][row])
            assert info["TimeLimit.truncated"] is False
            assert seen["prefix_length"][row] == 0
            bleu = sacrebleu.sentence_bleu(info["hypothesis"], list(info["references"]))
            assert paid[row] == pytest.approx(bleu.score / 100, abs=1e-6)
            capped += actions[row] != own.get_attr("tokenizer")[0].eos_id
        playing &= ~done
    assert capped > 5


def test_a_seed_repeats_and_the_next_seed_shares_no_stream():
    env = TranslationVecEnv(8)

    def sentences(seed):
        env.seed(seed)
        env.reset()
        return [info["index"] for info in env.reset_infos]

    assert sentences(0) == sentences(0)
    assert not set(sentences(0)) & set(sentences(1))


def test_the_extractor_tells_orders_apart_and_ignores_padding():
    extractor = TokenExtractor(tiny().observation_space)
    sources = torch.tensor([[4.0, 5, 6, 0], [5, 4, 6, 0], [4, 5, 6, 7]])
    lengths = torch.full((3, 1), 3.0)
    features = extractor(
        {"source": sources, "source_length": lengths, "prefix": sources, "prefix_length": lengths}
    )
    assert features.shape == (3, extractor.features_dim)
    assert not torch.allclose(features[0], features[1])
    torch.testing.assert_close(features[0], features[2])


def test_stock_ppo_and_dqn_learn_tiny_from_scratch():
    models = runpy.run_path(str(EXAMPLES / "sb3_from_scratch.py"))["models"]
    assert [type(model).__name__ for model in models] == ["PPO", "DQN"]
    for model in models:
        result = evaluate_policy(model, tiny())
        assert [(text,) for text in result.hypotheses] == list(result.references)


def test_the_warm_start_example_writes_a_checkpoint_with_its_last_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sb3_ppo.py", "4000"])
    history = runpy.run_path(str(EXAMPLES / "sb3_ppo.py"))["bleu"].history
    assert [step for step, _ in history] == [0, 4096]
    assert history[0][1] == evaluate("pretrained", split="dev").scores != history[1][1]
    assert history[1][1] == evaluate("ppo.safetensors", split="dev").scores


@pytest.mark.parametrize("make", [tiny, lambda: VecMonitor(TranslationVecEnv(1, task="tiny"))])
def test_the_callback_scores_a_stock_policy_on_schedule(make):
    model = PPO("MultiInputPolicy", make(), n_steps=8, batch_size=8, policy_kwargs=STOCK, seed=0)
    callback = BleuCallback(every=6)
    model.learn(16, callback)
    assert [step for step, _ in callback.history] == [0, 6, 12, 16]
    assert callback.history[-1][1] == evaluate_policy(model, tiny()).scores
    with pytest.raises(MtgymError, match="holds no decoder"):
        to_checkpoint(model)


def test_mistakes_are_named():
    env = TranslationVecEnv(2, task="tiny")
    with pytest.raises(MtgymError, match="only be set for all"):
        env.set_attr("render_mode", None, 0)
    with pytest.raises(MtgymError, match="action_masks or render"):
        env.env_method("reset")
    with pytest.raises(MtgymError, match="token ids as they are"):
        TokenExtractor(gym.wrappers.FlattenObservation(tiny()).observation_space)
    model = PPO("MultiInputPolicy", VecNormalize(env), n_steps=32, policy_kwargs=STOCK)
    with pytest.raises(MtgymError, match="norm_obs=False"):
        model.learn(1)
    env.set_options([{"index": 0}, {}])
    with pytest.raises(MtgymError, match="same keys"):
        env.reset()


def test_without_text_info_episodes_end_with_the_same_observations_and_scores():
    bare, told = (TranslationVecEnv(3, task="grammar", text_info=each) for each in (False, True))
    for envs in (bare, told):
        envs.seed(0)
        envs.reset()
    rng, endings = np.random.default_rng(0), 0
    for _ in range(30):
        actions = rng.integers(bare.action_space.n, size=3)
        (*_, ended, infos), (*_, wanted) = bare.step(actions), told.step(actions)
        for row in np.flatnonzero(ended):
            endings += 1
            assert infos[row]["score"] == wanted[row]["score"]
            np.testing.assert_equal(*(i[row]["terminal_observation"] for i in (infos, wanted)))
    assert endings > 3
