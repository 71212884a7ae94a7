"""Positions and attention masks. True always means real, or visible."""

import torch
from torch import Tensor


def token_positions(input_ids: Tensor, past: int, attention_mask: Tensor | None) -> Tensor:
    """Each new token's position (batch, length), not counting padding."""
    batch, length = input_ids.shape
    if attention_mask is None:
        return torch.arange(past, past + length, device=input_ids.device).expand(batch, length)
    return (attention_mask.cumsum(dim=1) - 1).clamp(min=0)[:, past:]


def causal_mask(input_ids: Tensor, past: int, attention_mask: Tensor | None) -> Tensor:
    """Which keys each new token sees: (batch, 1, length, past + length)."""
    batch, length = input_ids.shape
    keys = torch.arange(past + length, device=input_ids.device)
    queries = keys[past:, None]
    visible = keys <= queries
    if attention_mask is not None:
        visible = visible & (attention_mask.bool()[:, None, None, :] | (keys == queries))
    return visible.expand(batch, 1, length, past + length)
