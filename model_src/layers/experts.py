"""Routed experts, stacked into two tensors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.layers.matvec import decoding_one, matvecs
from model_src.layers.mlp import swiglu


class Experts(nn.Module):
    # 【结构层】 一层的全部路由专家。每个专家是一个窄的 SwiGLU 前馈网络，每个词元只经过其中 top_k 个。
    # 做法是先把词元按专家排好队，每个专家一次算完自己那一段，再送回原位。专家没有容量上限，不丢弃词元。
    # 【数据流层】 图例：N=tokens.shape[0]，K=self.top_k，E=self.n_experts，D=self.dim，I=self.width
    def __init__(
        self, n_experts: int, top_k: int, dim: int, width: int, limit: float | None = None
    ) -> None:
        super().__init__()
        self.n_experts, self.top_k = n_experts, top_k
        self.dim, self.width, self.limit = dim, width, limit
        self.gate_up_proj = nn.Parameter(torch.zeros(n_experts, 2 * width, dim))
        # 【结构层】 所有专家叠成一个参数，第一维是专家编号；每个专家的前 width 行是门，后 width 行是内容，
        # 一次乘法算出两路。
        # 【工程层】 叠在一起还有一个好处：没被选中的专家得到的是全零梯度，而不是 None，
        # 数据并行时各进程要同步的参数总是同一批。
        self.down_proj = nn.Parameter(torch.zeros(n_experts, dim, width))

    def forward(self, tokens: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        """Mix, for tokens (count, dim), the experts `chosen` with `weights` (count, top_k)."""
        # 【数据流层】 chosen.shape=(N, K) | dtype=torch.int64
        if decoding_one(tokens):
            return self.mix_one(tokens, chosen[0].tolist(), weights)
        sorted_ids, order = chosen.flatten().sort(stable=True)
        # 【数据流层】 order.shape=(N*K,) | dtype=torch.int64
        # 【算法层】 每个词元拆成 top_k 份任务，按专家编号排序。设两个词元分别选了 2、0 号和 1、0 号专家，
        # 排序后 sorted_ids 是 0、0、1、2，order 记下它们原来的序号 1、3、2、0。
        rows = tokens.index_select(0, order // self.top_k)
        # 【数据流层】 rows.shape=(N*K, D) | dtype=model
        # 【算法层】 任务序号整除 top_k，就是它所属的词元；上例依次取出 0、1、1、0 号词元。
        # 【工程层】 搬的是词元，不是权重。按 chosen 直接索引权重写起来更短，
        # 却要为每份任务复制一个专家的全部矩阵。
        ids = torch.arange(self.n_experts, device=tokens.device)
        ends = torch.searchsorted(sorted_ids, ids, right=True, out_int32=True)
        # 【数据流层】 ends.shape=(E,) | dtype=torch.int32
        # 【工程层】 每个专家那一段的终点。不用 bincount：它的输出长度取决于数据，在 meta 设备上无法运行。
        gate, up = grouped_linear(rows, self.gate_up_proj, ends).chunk(2, dim=-1)
        # 【数据流层】 gate.shape=(N*K, I) | dtype=model
        rows = grouped_linear(swiglu(gate, up, self.limit), self.down_proj, ends)
        # 【数据流层】 rows.shape=(N*K, D) | dtype=model
        outputs: Tensor = rows.index_select(0, order.argsort()).unflatten(0, chosen.shape)
        # 【数据流层】 outputs.shape=(N, K, D) | dtype=model
        # 【算法层】 对一个排列再做 argsort，得到它的逆排列，各份结果于是回到原来的词元名下。
        return (weights.to(outputs.dtype).unsqueeze(1) @ outputs).squeeze(1)
        # 【数据流层】 shape=(N, D) | dtype=model
        # 【算法层】 y=Σ_k w_k×o_k，y对应返回值，w对应weights，o对应outputs。加权求和写成了一次批量矩阵乘法。

    def mix_one(self, token: Tensor, ids: list[int], weights: Tensor) -> Tensor:
        # 【工程层】 在 CPU 上解码单个词元时，排队和送回原位都是多余的调用，直接让它依次经过选中的专家。
        gate_up, down = self.gate_up_proj, self.down_proj
        gate, up = matvecs([gate_up[i] for i in ids], token.expand(len(ids), -1)).chunk(2, dim=-1)
        outputs = matvecs([down[i] for i in ids], swiglu(gate, up, self.limit))
        return weights.to(outputs.dtype) @ outputs


def grouped_linear(rows: Tensor, weight: Tensor, ends: Tensor) -> Tensor:
    """Multiply each run of rows, ending at `ends`, by its own matrix of `weight`."""
    _, fan_out, fan_in = weight.shape
    fits = rows.dtype == weight.dtype == torch.bfloat16 and fan_out % 8 == fan_in % 8 == 0
    if fits and hasattr(F, "grouped_mm"):
        return F.grouped_mm(rows, weight.mT, offs=ends)
        # 【数据流层】 shape=(N*K, fan_out) | dtype=torch.bfloat16
        # 【工程层】 一次调用算完所有专家，也不必把 ends 读回 Python。它要求每行的字节数是 16 的倍数，
        # bfloat16 下就是 8 个元素；在 meta 设备上也只接受 bfloat16。其余情形走下面的循环，
        # 还没有这个函数的旧版 PyTorch 也是。
    bounds = [0, len(rows)] if rows.is_meta else [0, *ends.tolist()]
    # 【工程层】 meta 张量只有形状，没有数值可读。怎么分段都不影响输出的形状，就当全部任务都给了第一个专家。
    sizes = {i: end - bounds[i] for i, end in enumerate(bounds[1:]) if end > bounds[i]}
    # 【工程层】 跳过没分到词元的专家。逐个词元解码时，DeepSeek-V3 一层的 256 个路由专家只用到 8 个。
    matrices = weight.unbind() if torch.is_grad_enabled() else weight
    # 【工程层】 求梯度时先用 unbind 一次拆开。若逐个用下标去取，
    # 反向传播会为每个专家各建一份与整叠权重同样大的梯度，开销随专家数的平方增长。
    groups = zip(sizes, rows.split(list(sizes.values())), strict=True)
    return torch.cat([F.linear(group, matrices[i]) for i, group in groups])
    # 【数据流层】 shape=(N*K, fan_out) | dtype=rows.dtype
