"""The products for one token against `nn.Linear`'s."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from model_src.layers.matvec import Linear, matvecs


@pytest.mark.parametrize("shape", [(256,), (1, 256), (1, 1, 256), (2, 1, 256)])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("autocast", [False, True])
@torch.no_grad()
def test_linear_is_a_drop_in_replacement(shape, bias, autocast):
    layer, x = Linear(256, 300, bias=bias), torch.randn(*shape, 2)[..., 0]
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        assert_close(layer(x), F.linear(x, layer.weight, layer.bias), check_stride=True)


@pytest.mark.parametrize("fan_out", [5, 300])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_vector_meets_its_own_matrix(fan_out, dtype):
    matrices = torch.randn(3, fan_out, 256, dtype=dtype) / 16
    vectors = torch.randn(3, 256, dtype=dtype)
    assert_close(matvecs(matrices.unbind(), vectors), torch.einsum("koi,ki->ko", matrices, vectors))
