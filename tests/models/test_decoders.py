import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtgym.data import Dataset
from mtgym.models import PrefixTree, Sequences, Transformer, TransformerConfig
from oracles import random_table

TINY = Dataset("tiny")
torch.manual_seed(0)
DECODERS = {
    "transformer": Transformer(TINY.tokenizer, TransformerConfig(16, 2, 32)),
    "table": random_table(TINY),
}
targets = st.lists(st.integers(2, 7), min_size=1, max_size=4)
episodes = st.lists(st.tuples(st.integers(0, 2), targets), min_size=1, max_size=8)


def stepwise_log_probs(decoder, source, target):
    """One sentence alone, through the cache."""
    state, last, log_probs = decoder.encode(Sequences.from_lists([source])), None, []
    for token in target:
        scores, state = decoder.step(state, last)
        log_probs.append(scores[0, token])
        last = torch.tensor([token])
    return torch.stack(log_probs)


@pytest.mark.parametrize("name", DECODERS)
@given(episodes)
def test_a_padded_teacher_forced_batch_equals_cached_steps_alone(name, episodes):
    decoder = DECODERS[name]
    owners, rows = zip(*episodes, strict=True)
    sources = Sequences.from_lists(TINY.source_ids)
    together = decoder.score(sources, Sequences.from_lists(rows), torch.tensor(owners)).log_probs
    alone = [stepwise_log_probs(decoder, TINY.source_ids[i], row) for i, row in episodes]
    alone = torch.nn.utils.rnn.pad_sequence(alone, batch_first=True)
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)

    weights = torch.arange(float(alone.numel())).view_as(alone).cos()
    gradients = [
        torch.autograd.grad((weights * each).sum(), list(decoder.parameters()))
        for each in (together, alone)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@given(st.lists(st.tuples(st.integers(0, 3), st.lists(st.integers(0, 2), max_size=4)), max_size=8))
def test_the_tree_has_one_node_for_each_distinct_state(episodes):
    episodes = [*episodes, (1, [0])]
    owners, rows = zip(*episodes, strict=True)
    tree = PrefixTree(Sequences.from_lists(rows), torch.tensor(owners), 4)
    node_of = {
        ((owner, tuple(row[:t])), tree.node[r, t].item())
        for r, (owner, row) in enumerate(episodes)
        for t in range(len(row))
    }
    assert len(node_of) == len(dict(node_of)) == len({n for _, n in node_of}) == len(tree)


def test_entropy_and_divergence_match_torch_and_have_finite_gradients():
    sources, rows = Sequences.from_lists(TINY.source_ids[:1]), Sequences.from_lists([[4, 2], [5]])
    p, q = (decoder.score(sources, rows) for decoder in DECODERS.values())
    ours, theirs = (torch.distributions.Categorical(logits=x.logits[:, 2:]) for x in (p, q))
    torch.testing.assert_close(p.entropy(), p.spread(ours.entropy()))
    expected = torch.distributions.kl_divergence(ours, theirs)
    torch.testing.assert_close(p.kl_divergence(q), p.spread(expected))
    assert p.entropy()[1, 1] == 0
    (gradient,) = torch.autograd.grad((p.entropy() + p.kl_divergence(q)).sum(), p.logits)
    (exact,) = torch.autograd.grad(p.spread(ours.entropy() + expected).sum(), p.logits)
    torch.testing.assert_close(gradient, exact)


def test_an_empty_source_has_a_distribution():
    decoder = DECODERS["transformer"]
    scores, _ = decoder.step(decoder.encode(Sequences.from_lists([[]])), None)
    assert scores.exp().sum().item() == pytest.approx(1)


def test_the_kept_position_encodings_follow_the_formula_at_any_length_width_and_type():
    for width, count, dtype in (
        (8, 3, torch.float32),
        (8, 700, torch.float64),
        (4, 3, torch.float32),
    ):
        model = Transformer(TINY.tokenizer, TransformerConfig(width, 2, 8))
        model._waves(count)
        waves = model.to(dtype)._waves(count)[:count]
        angles = torch.arange(count, dtype=dtype)[:, None] * 1e-4 ** (
            torch.arange(0, width, 2) / width
        )
        torch.testing.assert_close(waves, torch.cat([angles.sin(), angles.cos()], dim=1))
