"""Root-mean-square normalisation."""

import torch
from torch import Tensor, nn


def rms_normalize(x: Tensor, eps: float) -> Tensor:
    """RMSNorm without its weight, over the last axis of a tensor of any rank."""
    # 【算法层】 y=x/√(mean(x²)+eps)，y对应返回值，均值只沿最后一维取，所以各词元互不影响。不减均值，方向不变，
    # 只改长度：输入 3 和 4，均方根是 √12.5≈3.5355，输出约为 0.8485 和 1.1314。
    wide = x.float()
    # 【数据流层】 wide.dtype=torch.float32
    # 【工程层】 先升到 float32 再算。float16 最大只到 65504，而 256^2=65536，均方根达到 256，均方就会溢出，
    # 整个向量随之被除成 0。
    length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
    # 【数据流层】 length.dtype=torch.float32，最后一维保留为 1，以便广播回每个分量
    mean_square = torch.full_like(length, eps).addcmul(length, length, value=1 / x.shape[-1])
    # 【算法层】 长度的平方除以维数就是均方，这里连 eps 一起加上。上例的长度是 5，均方是 5×5/2=12.5。
    # 【工程层】 先平方再取均值，要多存一个与输入一样大的张量；这样写不必，解码时调用的开销也更小。
    return (wide * mean_square.rsqrt()).type_as(x)
    # 【数据流层】 dtype=x.dtype
    # 【算法层】 eps 加在根号里面：全零向量得到 0，而不是 NaN。


class RMSNorm(nn.Module):
    # 【结构层】 均方根归一化（RMSNorm）：把每个向量的均方根调成 1，再逐通道乘一个可学习的增益。
    # 比层归一化少了减均值和偏置两项，参数只有 dim 个。
    def __init__(self, dim: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(dim))
        # 【算法层】 增益从 1 起步，刚初始化的这一层只做归一化。

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * rms_normalize(x, self.eps)
        # 【工程层】 先降回输入的精度，再乘增益，与 transformers 的顺序相同；反过来写，
        # 半精度下的舍入会略有不同。
