"""The compiled linear layers, alone and in a Transformer, against torch in float64."""

import copy
import os
import subprocess
import sys
from collections.abc import Iterator

import pytest
import torch
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

from mtgym.data import Dataset
from mtgym.data.tokenizers.words import WordTokenizer
from mtgym.models import Sequences, Transformer, TransformerConfig
from mtgym.models.fast.product_kernel import HAS_AVX512
from mtgym.models.linear import frozen_linear, linear


@pytest.fixture(autouse=True)
def _compiled_on_one_thread(monkeypatch) -> Iterator[None]:
    monkeypatch.setattr("mtgym.models.linear.PAYS_IN_TRAINING", HAS_AVX512)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.skipif(not HAS_AVX512, reason="needs AVX-512")
@pytest.mark.parametrize("rows", [24, 29, 67, 200])
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 32), (96, 33), (47, 1001)])
def test_values_and_gradients_equal_torchs(rows: int, inputs: int, outputs: int) -> None:
    """The sizes leave partial tiles and blocks, and `x` is a slice of a wider tensor."""
    torch.manual_seed(rows)
    shapes = (rows, inputs + 5), (outputs, inputs), (outputs,)
    wide, weight, bias = own = [torch.randn(shape, requires_grad=True) for shape in shapes]
    exact = [each.detach().double().requires_grad_() for each in own]
    d_out = torch.randn(outputs, rows).T

    out = linear(wide[:, 5:], weight, bias)
    expected = functional.linear(exact[0][:, 5:], *exact[1:])
    assert type(out.grad_fn).__name__ == "_CompiledBackward"
    found = out, *torch.autograd.grad(out, own, d_out)
    wanted = expected, *torch.autograd.grad(expected, exact, d_out.double())
    torch.testing.assert_close([each.double() for each in found], list(wanted), atol=3e-4, rtol=0)
    for few in (0, 1, 7, rows):
        x = wide.detach()[:few, 5:].contiguous().numpy()
        assert torch.equal(torch.from_numpy(frozen_linear(weight, bias)(x)), out[:few])


def test_a_masked_action_stays_masked_and_a_nan_stays_in_its_row() -> None:
    x, weight, bias = torch.randn(30, 32), torch.randn(40, 32), torch.zeros(40)
    x[29, 0], bias[39] = torch.nan, -torch.inf
    out = linear(x, weight, bias)
    assert out[29].isnan().all()
    assert out[:29, 39].isneginf().all()
    assert out[:29, :39].isfinite().all()


def test_the_tiles_for_avx2_give_the_same_product(tmp_path: os.PathLike[str]) -> None:
    program = """
import llvmlite.binding, torch
features = llvmlite.binding.get_host_cpu_features()
features.update({name: False for name in features if "avx512" in name})
llvmlite.binding.get_host_cpu_features = lambda: features
from mtgym.models.linear import COLUMNS, frozen_linear
torch.set_num_threads(1)
x, weight, bias = torch.randn(53, 20), torch.randn(37, 20), torch.randn(37)
assert COLUMNS == 16
torch.testing.assert_close(frozen_linear(weight, bias)(x.numpy()), (x @ weight.T + bias).numpy())
"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)


@pytest.mark.parametrize("config", [TransformerConfig(48, 2, 80), TransformerConfig(8, 2, 8)])
def test_a_transformers_compiled_paths_equal_the_same_model_in_float64(
    config: TransformerConfig,
) -> None:
    """Scoring, its gradient and cached steps, before and after the weights change in place."""
    torch.manual_seed(0)
    words = [f" w{number}" for number in range(70)]
    model = Transformer(WordTokenizer(words, words), config)
    sources = Sequences.from_lists([torch.randint(4, 70, (n,)).tolist() for n in range(1, 10)])
    targets = Sequences(torch.randint(4, 70, (9, 5)), torch.full((9,), 5))
    for _ in range(2):
        for weight in model.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
        exact = copy.deepcopy(model).double()
        found, wanted = (each.score(sources, targets).log_probs for each in (model, exact))
        gradients = [
            parameters_to_vector(torch.autograd.grad(log_probs.sum(), list(each.parameters())))
            for log_probs, each in ((found, model), (wanted, exact))
        ]
        assert (gradients[0] - gradients[1]).norm() < 1e-5 * gradients[1].norm()
        assert (found - wanted).abs().max() < 1e-4

        state, last = model.encode(sources), None
        for t, tokens in enumerate(targets.tokens.T):
            with torch.set_grad_enabled(t == 2):  # the two paths share one cache
                scores, state = model.step(state, last)
            assert (scores[range(9), tokens] - wanted[:, t]).abs().max() < 1e-4
            last = tokens
        assert state.frozen


class Doubled(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Sharp(Transformer):
    def _logits(self, hidden):
        return 2 * super()._logits(hidden)


@pytest.mark.parametrize("change", ["subclass", "activation", "hook", "layer hook", "logits"])
def test_decoding_follows_a_users_changes_to_the_model(change):
    torch.manual_seed(0)
    model = (Sharp if change == "logits" else Transformer)(Dataset("tiny").tokenizer)
    layer = model.decoder[0]
    if change == "subclass":
        layer.self_out = Doubled(model.hidden_size, model.hidden_size)
    elif change == "activation":
        layer.feed_forward[2] = torch.nn.GELU()
    elif change != "logits":
        (layer.self_out if change == "hook" else layer).register_forward_hook(lambda *x: x[2] ** 2)
    sources = Sequences(torch.tensor([[3, 4]]), torch.tensor([2]))
    trained = model.step(model.encode(sources), None)[0].detach()
    with torch.no_grad():
        decoded = model.step(model.encode(sources), None)[0]
    torch.testing.assert_close(decoded.exp(), trained.exp())
