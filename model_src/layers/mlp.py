"""The gated feed-forward network."""

from torch import Tensor, nn
from torch.nn import functional as F


def swiglu(gate: Tensor, up: Tensor, limit: float | None = None) -> Tensor:
    if limit is not None:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return F.silu(gate) * up


class MLP(nn.Module):
    def __init__(self, dim: int, width: int, limit: float | None = None) -> None:
        super().__init__()
        self.dim, self.width, self.limit = dim, width, limit
        self.gate_proj = nn.Linear(dim, width, bias=False)
        self.up_proj = nn.Linear(dim, width, bias=False)
        self.down_proj = nn.Linear(width, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, length, dim) to the same shape."""
        hidden = swiglu(self.gate_proj(x), self.up_proj(x), self.limit)
        out: Tensor = self.down_proj(hidden)
        return out
