"""Rotary position embedding on the last channels of a head."""

import torch
from torch import Tensor

from model_src.layers.rope import apply_rope


def rotate_last(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate the last channels of x (batch, heads, length, dim), as many as the tables cover."""
    # 【数据流层】 图例：B=x.shape[0]，H=x.shape[1]，S=x.shape[2]，Dh=x.shape[3]，Dr=2*cos.shape[2]
    width = 2 * cos.shape[-1]
    plain, rotary = x.split([x.shape[-1] - width, width], dim=-1)
    # 【数据流层】 rotary.shape=(B, H, S, Dr) | dtype=x.dtype
    # 【算法层】 只有一小段做旋转位置编码（RoPE）。flash：前 512-64=448 个分量不带位置，无论相隔多远都按内容匹配。
    return torch.cat((plain, apply_rope(rotary, cos, sin)), dim=-1)
    # 【数据流层】 shape=(B, H, S, Dh) | dtype=x.dtype
