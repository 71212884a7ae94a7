"""What DeepSeek's routers share: float32 scores, and a bias that balances the load."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F


def router_logits(tokens: Tensor, weight: Tensor) -> Tensor:
    """A linear map in float32, also under autocast."""
    with nullcontext() if tokens.is_meta else torch.autocast(tokens.device.type, enabled=False):
        return F.linear(tokens.float(), weight.float())


def mixing_weights(scores: Tensor, chosen: Tensor, scale: float) -> Tensor:
    """The scores of the chosen experts, rescaled to sum to `scale`."""
    weights = scores.gather(1, chosen)
    return weights / (weights.sum(dim=-1, keepdim=True) + 1e-20) * scale


class BalancedRouter(nn.Module):
    """A subclass's forward chooses experts with the bias and reports them to `record_load`."""

    e_score_correction_bias: Tensor

    def __init__(self, n_experts: int, dim: int) -> None:
        super().__init__()
        self.n_experts = n_experts
        self.weight = nn.Parameter(torch.zeros(n_experts, dim))
        self.register_buffer("e_score_correction_bias", torch.zeros(n_experts, dtype=torch.float32))
        self.load: Tensor | None = None

    def record_load(self, chosen: Tensor, real: Tensor | None = None) -> None:
        """Count `chosen` (tokens, top_k) in training. `real` is False at padding."""
        if not (self.training and torch.is_grad_enabled()):
            return
        votes = torch.ones_like(chosen)
        if real is not None:
            votes = votes * real.reshape(-1, 1)
        load = chosen.new_zeros(self.n_experts).scatter_add(0, chosen.flatten(), votes.flatten())
        self.load = load if self.load is None else self.load + load

    def update_bias(self, speed: float) -> None:
        if self.load is None:
            return
        load, self.load = self.load, None
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(load)
        direction = torch.sign(load.sum() - load * self.n_experts)
        self.e_score_correction_bias += speed * direction

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "BalancedRouter":
        bias = self.e_score_correction_bias
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        moved = self.e_score_correction_bias
        if moved.dtype != torch.float32:
            self.e_score_correction_bias = bias.to(moved.device, torch.float32)
        return self
