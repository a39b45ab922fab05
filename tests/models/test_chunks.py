"""Scoring in chunks gives what scoring at once does."""

import pytest
import torch

from causal_models import PROMPT, saved_causal
from huggingface_models import SOURCES, saved_model
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences, Transformer, TransformerConfig
from mtgym.models import decoder as protocol
from mtgym.models import predictions as chunks
from mtgym.training import frozen_copy, likelihood_loss


def opened(name, root):
    torch.manual_seed(0)
    if name == "transformer":
        return Transformer(Dataset("tiny").tokenizer, TransformerConfig(16, 2, 16, 1, 1))
    folder = saved_causal(root, name) if name == "llama" else saved_model(root, name)
    return Checkpoint.load(f"hf:{folder}", pair="de-en", prompt=PROMPT).decoder


def batch(decoder):
    words = decoder.masked_bias.isfinite().nonzero()[:4, 0]
    generator = torch.Generator().manual_seed(1)
    targets = [words[torch.randint(4, (n,), generator=generator)].tolist() for n in (5, 1, 3, 6)]
    sources = [decoder.tokenizer.encode_source(text) for text in SOURCES[:2]]
    return Sequences.from_lists(sources), Sequences.from_lists(targets)


def chunk_everything(monkeypatch):
    monkeypatch.setattr(protocol, "_CHUNKED_VOCABULARY", 0)
    monkeypatch.setattr(protocol, "_CHUNKED_LOGITS", 0)
    monkeypatch.setattr(chunks, "_STATES_IN_A_CHUNK", 4)


@pytest.mark.parametrize("name", ["transformer", "llama", "t5", "bart"])
def test_values_and_gradients_are_the_same(name, tmp_path_factory, monkeypatch):
    decoder = opened(name, tmp_path_factory.getbasetemp())
    other, weights = frozen_copy(decoder), list(decoder.parameters())
    for each in other.parameters():
        each.mul_(0.9)

    def results():
        own, start = (each.score(*batch(each)).at_temperature(0.7) for each in (decoder, other))
        parts = own.log_probs, own.entropy(), own.kl_divergence(start)
        loss = sum(each.square().sum() for each in parts) + likelihood_loss(own, smoothing=0.1)
        held = "logits" in vars(own)
        return held, (*parts, own.logits, torch.autograd.grad(loss, weights))

    held, whole = results()
    chunk_everything(monkeypatch)
    still_held, chunked = results()
    assert held and not still_held
    torch.testing.assert_close(chunked, whole, atol=1e-3, rtol=1e-3)


def test_predictions_do_not_follow_the_weights_that_made_them(monkeypatch):
    decoder = opened("transformer", None)
    expected = decoder.score(*batch(decoder)).log_probs
    chunk_everything(monkeypatch)
    with torch.no_grad():
        old = decoder.score(*batch(decoder))
        for each in decoder.parameters():
            each.add_(torch.randn_like(each))
    torch.testing.assert_close(old.log_probs, expected)
    assert not old.log_probs.requires_grad


def test_a_subclass_that_changes_the_logits_is_obeyed(monkeypatch):
    class Uniform(Transformer):
        def read_tree(self, state, tree):
            logits, hidden = super().read_tree(state, tree)
            return torch.zeros_like(logits), hidden

    chunk_everything(monkeypatch)
    decoder = Uniform(Dataset("tiny").tokenizer)
    first = decoder.score(*batch(decoder)).log_probs[:, 0]
    torch.testing.assert_close(first.exp(), torch.full((4,), 1 / decoder.tokenizer.vocab_size))
