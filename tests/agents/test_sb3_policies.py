"""Decoders as the policies of Stable-Baselines3's own algorithms."""

import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import Logger
from torch.nn.utils import parameters_to_vector

import mtgym_agents.sb3
from huggingface_models import ARCHITECTURES, saved_model
from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.search import greedy
from mtgym.training import evaluate
from mtgym_agents.sb3 import (
    BleuCallback,
    DecoderPolicy,
    DecoderQPolicy,
    MaskableDecoderPolicy,
    TranslationVecEnv,
    to_checkpoint,
)
from oracles import random_table, table_row

ON_POLICY = {"n_steps": 8, "batch_size": 16, "n_epochs": 1}
ALGORITHMS = {
    PPO: (DecoderPolicy, ON_POLICY),
    A2C: (DecoderPolicy, {}),
    MaskablePPO: (MaskableDecoderPolicy, ON_POLICY),
    DQN: (DecoderQPolicy, {"buffer_size": 200, "learning_starts": 0, "target_update_interval": 16}),
}
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda kind: kind.__name__)


@pytest.fixture(scope="module")
def start():
    return Checkpoint.load("pretrained")


@pytest.fixture(scope="module")
def env():
    return TranslationVecEnv(4, split="dev")


def build(algorithm, env, lr=1e-3, **policy_kwargs):
    policy, options = ALGORITHMS[algorithm]
    model = algorithm(policy, env, lr, policy_kwargs=policy_kwargs, seed=0, gamma=1.0, **options)
    model.set_logger(Logger(None, []))
    return model


def on_table(algorithm, rows=4, **options):
    table = Checkpoint(random_table(Dataset("tiny")), "tiny", "es-en", 4)
    return build(algorithm, TranslationVecEnv(rows, task="tiny"), init=table, **options)


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


def sources_of(seen):
    rows = zip(seen["source"].tolist(), seen["source_length"][:, 0], strict=True)
    return Sequences.from_lists([ids[:length] for ids, length in rows])


def log_probs(model, seen):
    return model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0]).distribution.logits


@pytest.mark.parametrize("algorithm", [PPO, A2C, MaskablePPO])
def test_the_first_logits_are_the_decoders(algorithm, env, start):
    model, seen, decoder = build(algorithm, env), env.reset(), start.decoder
    state, actions = decoder.encode(sources_of(seen)), None
    for _ in range(3):
        wanted, state = decoder.step(state, actions)
        torch.testing.assert_close(
            log_probs(model, seen), wanted.clamp(min=-1e4), atol=1e-4, rtol=1e-5
        )
        actions = wanted.argmax(dim=-1)
        seen = env.step(actions.numpy())[0]


@each_algorithm
def test_the_first_greedy_translations_are_the_decoders(algorithm, env, start):
    model, seen = build(algorithm, env), env.reset()
    wanted = greedy(start.decoder, sources_of(seen), torch.full((4,), 12))
    for t in range(wanted.tokens.shape[1]):
        actions, real = model.predict(seen, deterministic=True)[0], wanted.mask[:, t].numpy()
        assert actions[real].tolist() == wanted.tokens[real, t].tolist()
        if algorithm is DQN:
            values = model.q_net(model.policy.obs_to_tensor(seen)[0])
            assert values.isfinite().all()
            assert values.argmax(dim=-1).tolist() == actions.tolist()
        seen = env.step(actions)[0]


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
def test_the_ratio_is_1_at_learning_rate_0(algorithm, env, start):
    assert start.decoder.config.dropout > 0
    model = build(algorithm, env, lr=0.0, temperature=0.8).learn(32)
    model.policy.set_training_mode(True)
    batch = next(model.rollout_buffer.get())
    _, now, _ = model.policy.evaluate_actions(batch.observations, batch.actions.long().flatten())
    assert (now - batch.old_log_prob).abs().max() < 1e-4
    assert model.logger.name_to_value["train/approx_kl"] < 1e-7
    assert model.logger.name_to_value["train/clip_fraction"] == 0


def test_dqns_weights_survive_a_target_update(env, start):
    model = build(DQN, env, lr=0.0)
    for each in model.q_net_target.parameters():
        each.add_(1.0)
    model.learn(32)
    assert torch.equal(weights(to_checkpoint(model).decoder), weights(start.decoder))
    assert torch.equal(weights(model.q_net_target), weights(model.q_net))


@each_algorithm
def test_it_trains_a_copy_and_the_result_survives_both_kinds_of_saving(
    algorithm, env, start, tmp_path
):
    before = weights(start.decoder)
    model = build(algorithm, env, init=start).learn(64)
    trained = weights(to_checkpoint(model).decoder)
    assert torch.equal(weights(start.decoder), before)
    assert trained.isfinite().all() and not torch.equal(trained, before)

    to_checkpoint(model).save(tmp_path / "own")
    model.save(tmp_path / "sb3.zip")
    model.policy.save(tmp_path / "policy.pt")
    for checkpoint in (
        Checkpoint.load(tmp_path / "own"),
        to_checkpoint(algorithm.load(tmp_path / "sb3.zip")),
        type(model.policy).load(tmp_path / "policy.pt").checkpoint,
    ):
        assert torch.equal(weights(checkpoint.decoder), trained)


@pytest.fixture(scope="module")
def moved_table():
    """A policy whose table is no longer its warm start."""
    model = on_table(PPO, temperature=0.5, relative_entropy=True)
    policy, table = model.policy, model.policy.checkpoint.decoder.table
    table.data += torch.randn(table.shape, generator=torch.Generator().manual_seed(1))
    policy.value_net.layers[-1].weight.data.normal_()
    return policy


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(0, 7), max_size=3)), min_size=1))
def test_any_batch_of_states_reads_as_the_table_says(moved_table, states):
    policy, decoder = moved_table, moved_table.checkpoint.decoder
    sources = [decoder.describe()["sources"][index] for index, _ in states]
    seen = {}
    for key, rows in (("source", sources), ("prefix", [prefix for _, prefix in states])):
        seen[key] = torch.tensor([[*row, *[5] * (4 - len(row))] for row in rows])
        seen[f"{key}_length"] = torch.tensor([[len(row)] for row in rows])
    values, taken, entropy = policy.evaluate_actions(seen, torch.full((len(states),), 6))

    rows = torch.tensor([table_row(decoder, *state) for state in states])
    now, then = (
        torch.distributions.Categorical(logits=each.table[rows] / 0.5 + each.masked_bias)
        for each in (decoder, policy.warm_start.decoder)
    )
    torch.testing.assert_close(taken, now.logits[:, 6])
    torch.testing.assert_close(-entropy, torch.distributions.kl_divergence(now, then))
    one_hot = torch.nn.functional.one_hot(rows, decoder.hidden_size).float()
    torch.testing.assert_close(values, policy.value_net.layers(one_hot))


def test_a_source_is_encoded_once_for_a_batch_and_again_only_for_new_weights(monkeypatch):
    model, encoded = on_table(PPO, rows=32), []
    decoder, seen = model.policy.checkpoint.decoder, model.env.reset()
    encode = decoder.encode
    monkeypatch.setattr(decoder, "encode", lambda each: encoded.append(len(each)) or encode(each))
    for _ in range(3):
        model.predict(seen)
        seen = model.env.step(np.full(32, 5))[0]
    assert encoded == [3]
    decoder.load_state_dict(decoder.state_dict())
    model.predict(seen)
    assert encoded == [3, 3]


def test_a_mask_of_the_callers_applies_to_its_own_row():
    model = on_table(MaskablePPO, rows=5)
    model.env.set_options({"index": 0})
    seen, masks = model.env.reset(), np.eye(8, dtype=bool)[3:]
    assert model.predict(seen, action_masks=masks)[0].tolist() == [3, 4, 5, 6, 7]
    with pytest.raises(MtgymError, match="rules out every action"):
        model.predict(seen, action_masks=masks & False)


def test_the_callback_keeps_the_best_checkpoint(tmp_path):
    callback = BleuCallback(every=32, best=tmp_path / "new" / "best")
    on_table(PPO, lr=1.0).learn(320, callback)
    scores = [each.bleu for _, each in callback.history]
    assert evaluate(tmp_path / "new" / "best", split="dev").scores.bleu == max(scores) > min(scores)


@pytest.mark.parametrize(
    ("architecture", "algorithm"), [*zip(ARCHITECTURES, ALGORITHMS, strict=True)]
)
def test_a_hugging_face_model_is_a_policy_too(
    architecture, algorithm, folder_task, tmp_path_factory
):
    folder = saved_model(tmp_path_factory.getbasetemp(), architecture)
    start = Checkpoint.load(f"hf:{folder}", pair="de-en")
    task = {"task": folder_task, "pair": "de-en", "reward": "chrf", "max_length": 4}
    env = TranslationVecEnv(4, tokenizer=start.decoder.tokenizer, **task)
    model, seen = build(algorithm, env, init=start), env.reset()
    wanted = greedy(start.decoder, sources_of(seen), torch.ones(4, dtype=torch.long)).tokens[:, 0]
    assert model.predict(seen, deterministic=True)[0].tolist() == wanted.tolist()
    trained = to_checkpoint(model.learn(64))
    assert (trained.task, trained.max_length) == (str(folder_task), 4)
    assert 0 < (weights(trained.decoder) - weights(start.decoder)).abs().max() < 1


def test_mistakes_are_named(env, start, monkeypatch):
    with pytest.raises(MtgymError, match="with tokenizer=checkpoint"):
        build(PPO, TranslationVecEnv(4, task="tiny"))
    with pytest.raises(MtgymError, match="Wrap a decoder"):
        build(DQN, env, init=start.decoder)
    with pytest.raises(MtgymError, match="temperature must be positive"):
        build(A2C, env, temperature=0)
    monkeypatch.delitem(sys.modules, "mtgym_agents.sb3.maskable")
    monkeypatch.setitem(sys.modules, "sb3_contrib.common.maskable.policies", None)
    with pytest.raises(MtgymError, match="pip install sb3-contrib"):
        _ = mtgym_agents.sb3.MaskableDecoderPolicy
