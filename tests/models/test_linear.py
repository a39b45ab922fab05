"""The compiled linear layer, against torch in float64."""

import os
import subprocess
import sys
from collections.abc import Iterator

import pytest
import torch
from torch.nn import functional

from mtgym.models.fast.product_kernel import IS_SUPPORTED
from mtgym.models.linear import linear

pytestmark = pytest.mark.skipif(not IS_SUPPORTED, reason="The kernel needs AVX2.")


@pytest.fixture(autouse=True)
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("rows", [0, 1, 7, 24, 67, 200])
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 32), (96, 33), (47, 1001)])
def test_values_and_gradients_equal_torchs(rows: int, inputs: int, outputs: int) -> None:
    """The sizes leave partial tiles and blocks, and `x` is a slice of a wider tensor."""
    torch.manual_seed(rows)
    shapes = (rows, inputs + 5), (outputs, inputs), (outputs,)
    wide, weight, bias = own = [torch.randn(shape, requires_grad=True) for shape in shapes]
    exact = [each.detach().double().requires_grad_() for each in own]
    d_out = torch.randn(outputs, rows).T

    out = linear(wide[:, 5:], weight, bias, {})
    expected = functional.linear(exact[0][:, 5:], *exact[1:])
    assert type(out.grad_fn).__name__ == "_CompiledBackward"
    found = out, *torch.autograd.grad(out, own, d_out)
    wanted = expected, *torch.autograd.grad(expected, exact, d_out.double())
    torch.testing.assert_close([each.double() for each in found], list(wanted), atol=3e-4, rtol=0)
    with torch.no_grad():
        assert torch.equal(linear(wide[:, 5:], weight, bias, {}), out)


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
from mtgym.models.linear import COLUMNS, linear
torch.set_num_threads(1)
x, weight, bias = torch.randn(53, 20), torch.randn(37, 20), torch.randn(37)
assert COLUMNS == 16
torch.testing.assert_close(linear(x, weight, bias), x @ weight.T + bias)
"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)
