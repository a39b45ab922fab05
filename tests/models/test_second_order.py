"""Natural gradients and TRPO differentiate a gradient again, through the compiled kernels too."""

import copy

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from mtgym.models import Checkpoint, Sequences

SOURCES = ["el gato come pescado en la casa de mi madre", "no sé dónde está ella", "tengo hambre"]
TARGETS = ["the cat eats fish at my mother's house", "I don't know where she is", "I am hungry now"]


def log_p(predictions):
    return predictions.logits.log_softmax(-1).clamp(min=-1e4)


def by_formula(own, other):
    ratio = log_p(own) - (0 if other is None else log_p(other))
    return own.spread((own.logits.softmax(-1) * ratio).sum(-1))


LOSSES = {  # ours, and the same in plain torch
    "likelihood": (lambda new, old: new.log_probs,) * 2,
    "entropy": (lambda new, old: new.entropy(), lambda new, old: -by_formula(new, None)),
    "kl": (lambda new, old: new.kl_divergence(old), by_formula),
    "fisher": (lambda new, old: old.kl_divergence(new), lambda new, old: by_formula(old, new)),
}


def gradient_and_hessian_product(decoder, loss):
    tokenizer, weights = decoder.tokenizer, list(decoder.parameters())
    sources = Sequences.from_lists([tokenizer.encode_source(each) for each in SOURCES * 2])
    targets = Sequences.from_lists([tokenizer.encode(each) for each in TARGETS * 2])
    with torch.no_grad():
        old = decoder.score(sources, targets).at_temperature(1.3)
    value = loss(decoder.score(sources, targets), old).sum()
    gradient = torch.cat(
        [g.flatten() for g in torch.autograd.grad(value, weights, create_graph=True)]
    )
    direction = torch.randn(len(gradient), generator=torch.Generator().manual_seed(0))
    product = torch.autograd.grad(gradient @ direction.to(gradient.dtype), weights)
    return gradient.detach().double(), torch.cat([each.flatten() for each in product]).double()


@pytest.mark.parametrize("name", LOSSES)
def test_a_hessian_product_equals_that_of_plain_torch_in_float64(name, monkeypatch):
    monkeypatch.setattr("mtgym.models.linear.PAYS_IN_TRAINING", True)
    decoder, (ours, plain) = Checkpoint.load("pretrained").decoder, LOSSES[name]
    found = gradient_and_hessian_product(decoder, ours)
    with sdpa_kernel(SDPBackend.MATH):
        wanted = gradient_and_hessian_product(copy.deepcopy(decoder).double(), plain)
    for got, exact in zip(found, wanted, strict=True):
        assert (got - exact).norm() < 1e-3 * exact.norm()
