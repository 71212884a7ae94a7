"""The gated feed-forward network."""

from torch import Tensor, nn
from torch.nn import functional as F

from model_src.layers.matvec import Linear


def swiglu(gate: Tensor, up: Tensor, limit: float | None = None) -> Tensor:
    # 【算法层】 y=SiLU(gate)×up，y对应返回值。两路都是输入的线性函数，一路决定开多大，一路提供内容。
    # SiLU 是输入乘以它自己的 sigmoid：输入 1 得到 1/(1+exp(-1))≈0.7311；输入趋于负无穷时它趋于 0，
    # 门就关上了。
    if limit is not None:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        # 【算法层】 两路相乘会把离群值放大，DeepSeek-V4 因此先截断，DeepSeek-V3 不截断。gate 只需限制上界，
        # 负的一侧本来就被 SiLU 压向 0。
    return F.silu(gate) * up


class MLP(nn.Module):
    # 【结构层】 SwiGLU 前馈网络：升维、门控、降维。注意力在词元之间搬运信息，这里对每个词元单独加工。
    # 稠密层和共享专家都是它，区别只在 width。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，D=self.dim，I=self.width
    def __init__(self, dim: int, width: int, limit: float | None = None) -> None:
        super().__init__()
        self.dim, self.width, self.limit = dim, width, limit
        self.gate_proj = Linear(dim, width, bias=False)
        self.up_proj = Linear(dim, width, bias=False)
        self.down_proj = Linear(width, dim, bias=False)
        # 【结构层】 三个矩阵一样大，都没有偏置。
        # DeepSeek-V3 的一个稠密层有 3×7168×18432=396,361,728 个这样的参数。

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, length, dim) to the same shape."""
        hidden = swiglu(self.gate_proj(x), self.up_proj(x), self.limit)
        # 【数据流层】 hidden.shape=(B, S, I) | dtype=model
        # 【算法层】 这里的 gate_proj 是逐通道的门，与混合专家里挑选专家的门控网络无关。
        out: Tensor = self.down_proj(hidden)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        return out
