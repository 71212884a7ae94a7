"""Positions and attention masks. True always means real, or visible."""

import torch
from torch import Tensor


def token_positions(input_ids: Tensor, past: int, attention_mask: Tensor | None) -> Tensor:
    """Each new token's position (batch, length), not counting padding."""
    # 【数据流层】 图例：B=input_ids.shape[0]，S=input_ids.shape[1]，T=past+S
    batch, length = input_ids.shape
    if attention_mask is None:
        return torch.arange(past, past + length, device=input_ids.device).expand(batch, length)
        # 【数据流层】 shape=(B, S) | dtype=torch.int64
        # 【算法层】 位置接着缓存里已有的 past 个词元往下数。解码时若每步都从 0 数起，
        # 新词元与上文的距离就全错了。
    return (attention_mask.cumsum(dim=1) - 1).clamp(min=0)[:, past:]
    # 【数据流层】 shape=(B, S) | dtype=torch.int64
    # 【算法层】 只数真实词元：掩码 0、0、1、1、1 得到位置 0、0、0、1、2。一句话不论前面垫了多少填充词元，
    # 位置都一样。


def causal_mask(input_ids: Tensor, past: int, attention_mask: Tensor | None) -> Tensor:
    """Which keys each new token sees: (batch, 1, length, past + length)."""
    batch, length = input_ids.shape
    keys = torch.arange(past + length, device=input_ids.device)
    queries = keys[past:, None]
    # 【数据流层】 queries.shape=(S, 1) | dtype=torch.int64
    visible = keys <= queries
    # 【数据流层】 visible.shape=(S, T) | dtype=torch.bool
    # 【算法层】 因果掩码：每个词元只看自己和更早的词元。没有缓存时是下三角；有缓存时，左边多出 past 列，
    # 全部可见。
    if attention_mask is not None:
        visible = visible & (attention_mask.bool()[:, None, None, :] | (keys == queries))
        # 【工程层】 填充词元对别人不可见，但留着它看自己的那一格。否则左侧的填充词元整行被遮住，
        # 手写的 softmax 会得到 NaN；到了下一层，0 乘 NaN 仍是 NaN，真实词元也会被污染。
    return visible.expand(batch, 1, length, past + length)
    # 【数据流层】 shape=(B, 1, S, T) | dtype=torch.bool
    # 【工程层】 True 表示可见，与 scaled_dot_product_attention 一致；nn.Transformer 的布尔掩码含义正好相反。
