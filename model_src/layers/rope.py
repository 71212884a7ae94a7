"""Rotary position embedding over adjacent pairs, with YaRN."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Yarn:
    factor: float
    original_length: int
    beta_fast: float = 32.0
    beta_slow: float = 1.0

    def stretch(self, inv_freq: Tensor, dim: int, base: float) -> Tensor:
        low = max(math.floor(self.pair_with_turns(self.beta_fast, dim, base)), 0)
        high = min(math.ceil(self.pair_with_turns(self.beta_slow, dim, base)), dim - 1)
        pair = torch.arange(dim // 2, dtype=torch.float32, device=inv_freq.device)
        ramp = ((pair - low) / ((high - low) or 0.001)).clamp(0, 1)
        return inv_freq * (1 - ramp) + inv_freq / self.factor * ramp

    def pair_with_turns(self, turns: float, dim: int, base: float) -> float:
        return dim * math.log(self.original_length / (2 * math.pi * turns)) / (2 * math.log(base))


class RotaryEmbedding(nn.Module):
    def __init__(self, dim: int, base: float, yarn: Yarn | None = None) -> None:
        super().__init__()
        self.dim, self.base, self.yarn = dim, base, yarn

    def forward(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Turn positions (batch, length) into cos and sin (batch, length, dim / 2)."""
        dim, base = self.dim, self.base
        exponent = torch.arange(0, dim, 2, dtype=torch.float32, device=positions.device) / dim
        inv_freq = 1.0 / base**exponent
        if self.yarn is not None:
            inv_freq = self.yarn.stretch(inv_freq, dim, base)
        angles = positions.unsqueeze(-1) * inv_freq
        return angles.cos(), angles.sin()


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate x (batch, heads, length, dim). Pass -sin to rotate back."""
    even, odd = x[..., 0::2], x[..., 1::2]
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    pairs = torch.stack((even * cos - odd * sin, odd * cos + even * sin), dim=-1)
    return pairs.flatten(-2).to(x.dtype)
