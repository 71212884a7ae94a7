"""Rotary position embedding over adjacent pairs, with YaRN."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Yarn:
    # 【结构层】 YaRN：把旋转位置编码（RoPE）用到比预训练更长的序列上。它不加参数，只改频率，而且快慢区别对待：
    # 转得快的分量负责分辨相邻词元，保持原样；转得慢的分量在预训练里连一圈都没转完，更大的角度模型从未见过，
    # 于是把它们放慢 factor 倍。
    factor: float
    # 【结构层】 上下文长度的放大倍数。DeepSeek-V3 从 4096 放大 40 倍：4096×40=163840。
    original_length: int
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    # 【结构层】 两个阈值的单位都是圈：在 original_length 个位置内，转过 beta_fast 圈以上算快，
    # 不足 beta_slow 圈算慢。

    def stretch(self, inv_freq: Tensor, dim: int, base: float) -> Tensor:
        low = max(math.floor(self.pair_with_turns(self.beta_fast, dim, base)), 0)
        # 【算法层】 编号不超过 low 的分量对保持原频率。DeepSeek-V3 的分界落在 10.47，向下取整为 10。
        high = min(math.ceil(self.pair_with_turns(self.beta_slow, dim, base)), dim - 1)
        # 【算法层】 编号不小于 high 的分量对完全放慢。DeepSeek-V3 的分界落在 22.51，向上取整为 23。
        pair = torch.arange(dim // 2, dtype=torch.float32, device=inv_freq.device)
        ramp = ((pair - low) / ((high - low) or 0.001)).clamp(0, 1)
        # 【数据流层】 ramp.shape=(dim//2,) | dtype=torch.float32
        # 【算法层】 两个分界之间按编号线性过渡，0 表示不动，1 表示完全放慢。DeepSeek-V3 的 16 号分量对：
        # (16-10)/(23-10)≈0.4615。
        return inv_freq * (1 - ramp) + inv_freq / self.factor * ramp
        # 【算法层】 原频率与放慢后的频率按 ramp 加权。仍看 16 号：新频率是原来的 1-6/13+6/13/40=0.55 倍。
        # 【工程层】 频率与本次输入的长度无关，短输入同样要用。若按长度开关 YaRN，
        # 键值缓存里先后写入的键向量就对不上了。

    def pair_with_turns(self, turns: float, dim: int, base: float) -> float:
        # 【算法层】 反解“几号分量对恰好转 turns 圈”：original_length×base^(-2i/dim)=2π×turns，
        # 两边取对数解出编号 i。
        return dim * math.log(self.original_length / (2 * math.pi * turns)) / (2 * math.log(base))


class RotaryEmbedding(nn.Module):
    # 【结构层】 旋转位置编码的角度表：给出每个位置、每对分量要转的角度，真正的旋转见 apply_rope。没有参数，
    # 只取决于位置，所以位置和频率相同的各层可以共用一张表。
    def __init__(self, dim: int, base: float, yarn: Yarn | None = None) -> None:
        super().__init__()
        self.dim, self.base, self.yarn = dim, base, yarn
        self.known: dict[torch.device, Tensor] = {}
        # 【工程层】 频率在每个设备上第一次用到时才算，记在普通属性里，解码时不必每步重算。不存成缓冲区，
        # 是因为缓冲区会被 model.to(torch.bfloat16) 一并降低精度，频率上的一点误差乘以上万的位置，角度就全错了。

    def frequencies(self, device: torch.device) -> Tensor:
        dim, base = self.dim, self.base
        exponent = torch.arange(0, dim, 2, dtype=torch.float32, device=device) / dim
        # 【数据流层】 exponent.shape=(dim//2,) | dtype=torch.float32
        inv_freq = 1.0 / base**exponent
        # 【算法层】 θ_i=base^(-2i/d)，θ对应inv_freq，d对应dim，base=10000，d=64 → θ_1≈0.74989
        # 【算法层】 频率从每个位置 1 弧度起按等比数列变慢，像钟表的秒针、分针、时针：快的分辨近处，
        # 慢的分辨远处。
        if self.yarn is not None:
            inv_freq = self.yarn.stretch(inv_freq, dim, base)
        return inv_freq

    def forward(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Turn positions (batch, length) into cos and sin (batch, length, dim / 2)."""
        if positions.device not in self.known:
            self.known[positions.device] = self.frequencies(positions.device)
            # 【工程层】 普通属性不会跟着 model.to 换设备，所以每个设备各记一份。
        angles = positions.unsqueeze(-1) * self.known[positions.device]
        # 【数据流层】 angles.shape=(positions.shape[0], positions.shape[1], self.dim//2) | dtype=torch.float32
        # 【工程层】 角度始终用 float32。bfloat16 只有 8 位有效二进制数字，位置 257 就已经被舍入成 256。
        return angles.cos(), angles.sin()


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate x (batch, heads, length, dim). Pass -sin to rotate back."""
    # 【数据流层】 图例：B=x.shape[0]，H=x.shape[1]，S=x.shape[2]，R=x.shape[3]
    # 【算法层】 把每两个分量看成平面上的一个点，绕原点转一个与位置成正比的角。
    # 查询向量和键向量各按自己的绝对位置转，影响点积的却只是两个转角之差，
    # 所以注意力分数里的位置信息只剩下相对距离。
    even, odd = x[..., 0::2], x[..., 1::2]
    # 【数据流层】 even.shape=(B, H, S, R//2) | dtype=x.dtype
    # 【工程层】 DeepSeek 把相邻的两个分量配成一对；transformers 的 rotate_half 则把前一半与后一半配对。
    # 两种配法都能训练，但权重不通用，用错了形状照样对得上，不会报错。
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    # 【算法层】 补出头这一维，靠广播让所有头转同样的角度。
    pairs = torch.stack((even * cos - odd * sin, odd * cos + even * sin), dim=-1)
    # 【数据流层】 pairs.shape=(B, H, S, R//2, 2) | dtype=torch.float32
    # 【算法层】 平面旋转公式，长度不变。点落在横轴的 1 处、转 1 弧度，
    # 就到了横坐标 cos(1)≈0.5403、纵坐标 sin(1)≈0.8415 处。
    return pairs.flatten(-2).to(x.dtype)
    # 【数据流层】 shape=(B, H, S, R) | dtype=x.dtype
