"""What DeepSeek's routers share: float32 scores, and a bias that balances the load."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F


def without_autocast(x: Tensor) -> AbstractContextManager[object]:
    kind = "cpu" if x.is_cpu else x.device.type
    # 【工程层】 读 device.type 要新建对象和字符串，is_cpu 不用。解码时每一层都要问上好几次。
    active = kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if active else nullcontext()


def router_logits(tokens: Tensor, weight: Tensor) -> Tensor:
    """A linear map in float32, also under autocast."""
    # 【数据流层】 图例：N=tokens.shape[0]，E=weight.shape[0]，K=chosen.shape[1]
    with without_autocast(tokens):
        return F.linear(tokens.float(), weight.float())
        # 【数据流层】 shape=(N, E) | dtype=torch.float32
        # 【工程层】 选专家是离散的决定，分数差一点，换掉的是整个专家，所以这一步固定用 float32。
        # 只写 float() 还不够，autocast 会把线性运算重新降回半精度，必须同时关掉它。


def mixing_weights(scores: Tensor, chosen: Tensor, scale: float) -> Tensor:
    """The scores of the chosen experts, rescaled to sum to `scale`."""
    weights = scores.gather(1, chosen)
    # 【数据流层】 weights.shape=(N, K) | dtype=torch.float32
    # 【算法层】 取的是不含路由偏置的分数。选谁这件事不可导，门控网络的梯度全部来自这几个权重。
    return weights / (weights.sum(dim=-1, keepdim=True) + 1e-20) * scale
    # 【算法层】 g_i=scale×s_i/Σ_j s_j，g对应返回值，s对应weights。选中的分数若为 0.9、0.6、0.5，
    # 总和放大到 2.5，第一个专家的路由权重就是 2.5×0.9/(0.9+0.6+0.5)=1.125。分母里的小量只为防止除以 0。


class BalancedRouter(nn.Module):
    """A subclass's forward chooses experts with the bias and reports them to `record_load`."""

    # 【结构层】 无辅助损失负载均衡。常被选中的专家学得更好，于是更常被选中，放任下去就是路由坍缩。
    # 传统办法是加一项辅助损失，但它的梯度会和语言建模的目标相互牵制。这里改为给每个专家一个路由偏置：忙的调低，
    # 闲的调高，完全不经过梯度。

    e_score_correction_bias: Tensor

    def __init__(self, n_experts: int, dim: int) -> None:
        super().__init__()
        self.n_experts = n_experts
        self.weight = nn.Parameter(torch.zeros(n_experts, dim))
        self.register_buffer("e_score_correction_bias", torch.zeros(n_experts, dtype=torch.float32))
        # 【结构层】 路由偏置是缓冲区：随权重一起保存，推理时照样使用，但优化器看不到它。
        self.load: Tensor | None = None
        # 【工程层】 负载只是普通属性。若注册成缓冲区，
        # DistributedDataParallel 默认会在前向传播前用 0 号进程的计数覆盖其他进程。

    def record_load(self, chosen: Tensor, real: Tensor | None = None) -> None:
        """Count `chosen` (tokens, top_k) in training. `real` is False at padding."""
        if not (self.training and torch.is_grad_enabled()):
            return
        votes = torch.ones_like(chosen)
        if real is not None:
            votes = votes * real.reshape(-1, 1)
            # 【数据流层】 votes.shape=(N, K) | dtype=torch.int64
            # 【算法层】 填充词元不计入负载，否则路由偏置会去平衡一批没有意义的输入。
        load = chosen.new_zeros(self.n_experts).scatter_add(0, chosen.flatten(), votes.flatten())
        # 【数据流层】 load.shape=(n_experts,) | dtype=torch.int64
        self.load = load if self.load is None else self.load + load
        # 【工程层】 一直累加到下次更新，所以梯度累积的各个小批次合在一起统计。
        # 梯度检查点的重算会让计数全部翻倍，但更新只看谁高于平均，结果不变。

    def update_bias(self, speed: float) -> None:
        if self.load is None:
            return
        load, self.load = self.load, None
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(load)
            # 【工程层】 先汇总各进程的计数，各个副本的路由偏置才会走出同一步。
        direction = torch.sign(load.sum() - load * self.n_experts)
        # 【数据流层】 direction.shape=(n_experts,) | dtype=torch.int64
        # 【算法层】 低于平均负载记 1，高于记 -1，恰好相等记 0。比较时两边同乘专家数，全程是整数，没有舍入。
        self.e_score_correction_bias += speed * direction
        # 【算法层】 b_i←b_i+γ×d_i，b对应e_score_correction_bias，γ对应speed，d对应direction。步长固定，
        # 不管偏离多少；DeepSeek-V3 的技术报告取 0.001。

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "BalancedRouter":
        # 【工程层】 整个模型转成半精度时，路由偏置只跟着换设备，仍保持 float32。在 bfloat16 里，
        # 0.5 加上 0.001 还是 0.5，更新会被悄悄舍掉。
        bias = self.e_score_correction_bias
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        moved = self.e_score_correction_bias
        if moved.dtype != torch.float32:
            self.e_score_correction_bias = bias.to(moved.device, torch.float32)
        return self
