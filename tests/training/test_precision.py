from dataclasses import replace

import pytest
import torch
from torch import nn

from mtgym import MtgymError
from mtgym.models.linear import Linear
from mtgym.search import sample
from mtgym.training import RunSettings, load_method, train
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import start_new
from run_outcomes import TINY, interrupt_at, outcome, weights

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]
MIXED = replace(TINY, precision="bfloat16")


def pretrained_context(**settings):
    method = load_method("rloo")()
    return method, RunState(method, *start_new(method, RunSettings(**settings))).context


@pytest.mark.parametrize("device", DEVICES)
def test_products_are_bfloat16_and_the_rest_is_float32_and_close(device):
    (agent, mixed), (_, full) = (
        pretrained_context(precision=each, device=device) for each in ("bfloat16", "float32")
    )
    products = set()
    for layer in (*mixed.decoder.modules(), *agent.warm_start.modules()):
        if isinstance(layer, nn.Linear):
            layer.register_forward_hook(lambda _, __, output: products.add(output.dtype))
    batch = mixed.next_batch(16)
    drawn = sample(mixed.decoder, batch.sources, batch.caps, samples=4)
    rounded, exact = (each.predict(batch, drawn.sequences) for each in (mixed, full))
    start = agent.warm_start.score(batch.sources, drawn.sequences)
    first, _ = mixed.decoder.step(mixed.decoder.encode(batch.sources), None)

    assert products == {torch.bfloat16}
    assert {each.dtype for each in (rounded.logits, rounded.hidden, first)} == {torch.float32}
    assert first.logsumexp(dim=-1).abs().max() < 1e-5
    assert rounded.kl_divergence(start).abs().max() < 1e-6
    for log_probs in (rounded.log_probs, drawn.log_probs):
        assert 0 < (log_probs - exact.log_probs)[drawn.sequences.mask].abs().mean() < 0.03
    gradients = [
        nn.utils.parameters_to_vector(
            torch.autograd.grad(each.log_probs.sum(), list(context.decoder.parameters()))
        )
        for each, context in ((rounded, mixed), (exact, full))
    ]
    assert gradients[0].dtype == torch.float32
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_dev_is_decoded_in_float32(tmp_path, monkeypatch):
    under_autocast, linear = [], Linear.forward

    def watched(layer, x):
        under_autocast.append(torch.is_autocast_enabled("cpu"))
        return linear(layer, x)

    def note_and_clear(record):
        seen.append(set(under_autocast))
        under_autocast.clear()

    seen = []
    monkeypatch.setattr(Linear, "forward", watched)
    train("mle", tmp_path / "run", replace(MIXED, steps=2, evaluations=1), on_step=note_and_clear)
    assert seen == [{False}, {True}, {True, False}]


@pytest.mark.parametrize("name", ["ppo", "actor-critic", "bso", "mert"])
def test_each_kind_of_method_trains_and_resumes_in_bfloat16(name, tmp_path):
    settings = replace(MIXED, steps=2, evaluations=2)
    whole = train(name, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(name, tmp_path / "broken", settings, on_step=interrupt_at(1))
    assert outcome(train(name, tmp_path / "broken", settings, resume=True)) == outcome(whole)
    assert weights(whole).dtype == torch.float32


@pytest.mark.filterwarnings("ignore:The run has collapsed")  # tiny is too short for corpus BLEU
def test_it_learns_tiny_as_float32_does(tmp_path):
    mle = load_method("mle")(batch_size=3, lr=0.02)
    mixed, full = (
        train(mle, tmp_path / each.precision, replace(each, steps=40, evaluations=1)).metrics()
        for each in (MIXED, TINY)
    )
    assert mixed[-1]["dev_ter"] == full[-1]["dev_ter"] < full[0]["dev_ter"] / 4
    assert mixed[-1]["loss"] != full[-1]["loss"]


def test_another_precision_is_refused():
    with pytest.raises(MtgymError, match="float32 or bfloat16"):
        RunSettings(precision="float16")
