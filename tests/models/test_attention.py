import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym.models import Predictions, PrefixTree, Sequences, attention


def by_formula(queries, keys_values, reads, heads):
    read = []
    for query, rows in zip(queries, reads.tolist(), strict=True):
        keys, values = (part.view(len(rows), heads, -1) for part in keys_values[rows].chunk(2, 1))
        scores = torch.einsum("hd,jhd->hj", query.view(heads, -1), keys) / keys.shape[-1] ** 0.5
        read.append(torch.einsum("hj,jhd->hd", scores.softmax(dim=1), values).flatten())
    return torch.stack(read)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["compiled", "gathered"])
@settings(max_examples=15, deadline=None)
@given(
    lists=st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=9), min_size=1, max_size=6),
    shape=st.sampled_from([(4, 24), (3, 5)]),
    seed=st.integers(0, 1000),
)
def test_attention_and_its_gradients_follow_the_formula(dtype, lists, shape, seed):
    (heads, size), reads = shape, Sequences.from_lists(lists)
    generator = torch.Generator().manual_seed(seed)
    queries, keys_values, direction = (
        torch.randn(rows, parts * heads * size, dtype=dtype, generator=generator).requires_grad_()
        for rows, parts in ((len(lists), 1), (7, 2), (len(lists), 1))
    )
    results = []
    for function in (attention.attend, by_formula):
        read = function(queries, keys_values, reads, heads)
        results.append((read, *torch.autograd.grad(read, (queries, keys_values), direction)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["compiled", "gathered"])
def test_rows_that_hold_their_own_keys_and_values_follow_the_formula_too(dtype):
    torch.manual_seed(0)
    rows = torch.randn(3, 3 * 15, dtype=dtype, requires_grad=True)
    reads, direction = Sequences.from_lists([[0], [2, 0, 1], [1, 1]]), torch.randn(3, 15).to(dtype)
    found = attention.attend(rows, rows, reads, 3), by_formula(rows[:, :15], rows[:, 15:], reads, 3)
    results = [(read, *torch.autograd.grad(read, rows, direction)) for read in found]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_entropy_and_kl_have_the_gradients_of_torch_distributions():
    torch.manual_seed(0)
    tree = PrefixTree(Sequences.from_lists([[2, 3, 4]]), torch.tensor([0]), 1)
    own, other = torch.randn(2, 3, 4, requires_grad=True)
    masked = torch.full((3, 2), -torch.inf)
    p, q = (Predictions(tree, torch.cat([masked, each], 1), each) for each in (own, other))
    exact_p, exact_q = (torch.distributions.Categorical(logits=each) for each in (own, other))
    weights = torch.tensor([1.0, -2.0, 0.5])
    results = [
        (entropy, kl, *torch.autograd.grad((entropy + 3 * kl) @ weights, (own, other)))
        for entropy, kl in (
            (p.entropy()[0], p.kl_divergence(q)[0]),
            (exact_p.entropy(), torch.distributions.kl_divergence(exact_p, exact_q)),
        )
    ]
    torch.testing.assert_close(*results)
