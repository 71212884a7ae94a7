"""Rotary position embedding on the last channels of a head, as one complex product."""

import torch
from torch import Tensor
from torch.nn import functional as F

from model_src.layers.rope import RotaryEmbedding


def turns_at(rotary: RotaryEmbedding, positions: Tensor, dim: int) -> Tensor:
    """A unit complex number for each pair of a head's `dim` channels, at each position."""
    # 【数据流层】 图例：B=positions.shape[0]，S=positions.shape[1]
    cos, sin = rotary(positions)
    still = (dim - rotary.dim) // 2
    # 【算法层】 只有每个头的最后一小段做旋转位置编码（RoPE）。flash：前 512-64=448 个分量不带位置，
    # 无论相隔多远都按内容匹配。
    return F.pad(torch.complex(cos, sin), (still, 0), value=1).unsqueeze(2)
    # 【数据流层】 shape=(B, S, 1, dim//2) | dtype=torch.complex64
    # 【算法层】 把一对分量看成一个复数，旋转就是乘上一个模为 1 的复数，反向旋转就是乘它的共轭。不旋转的分量对乘 1。


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Rotate x (batch, length, heads, dim), using the last of `turns` if there are more."""
    pairs = torch.view_as_complex(x.float().view(*x.shape[:-1], x.shape[-1] // 2, 2))
    # 【数据流层】 pairs.shape=(x.shape[0], x.shape[1], x.shape[2], x.shape[3]//2) | dtype=torch.complex64
    if turns.shape[-1] > pairs.shape[-1]:
        turns = turns[..., -pairs.shape[-1] :]
        # 【结构层】 注意力和索引器共用一张表，头较窄的一方只取靠后的一段。
    return torch.view_as_real(pairs * turns).view_as(x).type_as(x)
    # 【数据流层】 dtype=x.dtype
    # 【工程层】 结果与 apply_rope 相同。这里每层至少要转三次，写成一次复数乘法，
    # 就省去了切开、四次乘法和拼回去的那些调用。
