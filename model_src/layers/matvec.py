"""Matrix-vector products, which take half the time of decoding one token on a CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HAS_MKL = torch.backends.mkl.is_available()


def decoding_one(x: Tensor) -> bool:
    """Whether x (..., width) is a single token on a CPU, with gradients off."""
    return x.is_cpu and x.numel() == x.shape[-1] and not torch.is_grad_enabled()


def pairing_pays(x: Tensor, matrix: Tensor) -> bool:
    # 【工程层】 权重乘一个向量，每个数只用一次，本该只受内存带宽的限制。但在 AMD 的 CPU 上，矩阵的行较短时，
    # MKL 的 float32 矩阵乘向量远远用不满带宽；把向量写两遍，改走矩阵乘矩阵的内核，乘加多了一倍，反而更快。
    in_mkl = HAS_MKL and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return in_mkl and matrix.numel() >= 2**16 and matrix.shape[1] <= 768
    # 【工程层】 只在实测有收益的范围里用。半精度走别的内核；矩阵太小，省下的时间抵不过多出来的几次调用；
    # 行长到上千个数，原来的内核就够快了，这样写反而可能慢一倍。


def matvecs(matrices: Sequence[Tensor], vectors: Tensor) -> Tensor:
    """Multiply each row of `vectors` (count, fan_in) by its own matrix (fan_out, fan_in)."""
    if not pairing_pays(vectors, matrices[0]):
        return torch.cat(list(map(F.linear, vectors.unsqueeze(1).unbind(), matrices)))
    pairs = torch.stack((vectors, vectors), dim=1)
    products = torch.stack(list(map(F.linear, matrices, pairs.unbind())))
    # 【工程层】 权重要放在左边。两份输入放在左边、照常调用线性层，并不会更快。
    return products[..., 0].contiguous()
    # 【算法层】 两列结果相同，留下一列即可。


class Linear(nn.Linear):
    # 【结构层】 参数和结果都与 nn.Linear 相同，只是在 CPU 上解码单个词元时换一种乘法，见 pairing_pays。
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if pairing_pays(x, weight) and decoding_one(x) and bias is None:
            pair = torch.cat((x, x)).view(2, -1)
            return F.linear(weight, pair)[:, 0].contiguous().view(*x.shape[:-1], -1)
        return F.linear(x, weight, bias)
