"""Routed experts, stacked into two tensors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.layers.mlp import swiglu


class Experts(nn.Module):
    def __init__(
        self, n_experts: int, top_k: int, dim: int, width: int, limit: float | None = None
    ) -> None:
        super().__init__()
        self.n_experts, self.top_k = n_experts, top_k
        self.dim, self.width, self.limit = dim, width, limit
        self.gate_up_proj = nn.Parameter(torch.zeros(n_experts, 2 * width, dim))
        self.down_proj = nn.Parameter(torch.zeros(n_experts, dim, width))

    def forward(self, tokens: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        """Mix, for tokens (count, dim), the experts `chosen` with `weights` (count, top_k)."""
        sorted_ids, order = chosen.flatten().sort(stable=True)
        rows = tokens.index_select(0, order // self.top_k)
        ids = torch.arange(self.n_experts, device=tokens.device)
        ends = torch.searchsorted(sorted_ids, ids, right=True, out_int32=True)
        gate, up = grouped_linear(rows, self.gate_up_proj, ends).chunk(2, dim=-1)
        rows = grouped_linear(swiglu(gate, up, self.limit), self.down_proj, ends)
        outputs = rows.index_select(0, order.argsort()).unflatten(0, chosen.shape)
        return (weights.to(outputs.dtype).unsqueeze(1) @ outputs).squeeze(1)


def grouped_linear(rows: Tensor, weight: Tensor, ends: Tensor) -> Tensor:
    """Multiply each run of rows, ending at `ends`, by its own matrix of `weight`."""
    _, fan_out, fan_in = weight.shape
    if rows.dtype == weight.dtype == torch.bfloat16 and fan_out % 8 == fan_in % 8 == 0:
        return F.grouped_mm(rows, weight.mT, offs=ends)
    bounds = [0, len(rows)] if rows.is_meta else [0, *ends.tolist()]
    sizes = {i: end - bounds[i] for i, end in enumerate(bounds[1:]) if end > bounds[i]}
    matrices = weight.unbind() if torch.is_grad_enabled() else weight
    groups = zip(sizes, rows.split(list(sizes.values())), strict=True)
    return torch.cat([F.linear(group, matrices[i]) for i, group in groups])
