"""One optimizer step. Needs only torch."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from model_src.layers.causal_lm import CausalLM
from model_src.layers.config import require
from model_src.training.batches import collate, count_targets, derive_seed


def learning_rate(step: int, steps: int, peak: float, warmup: float, final_ratio: float) -> float:
    """Linear warm-up over the fraction `warmup` of the run, then cosine decay. Steps start at 0."""
    warm = round(steps * warmup)
    # 【算法层】 学习率预热。AdamW 要除以梯度大小的滑动估计，开头的估计只来自寥寥几批，所以先走小步。
    # nanowhale：预热 5000×0.03=150 步。
    if step < warm:
        return peak * (step + 1) / warm
        # 【工程层】 加 1 是为了不让第一步的学习率为 0，白算一批。
    remaining = (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
    # 【算法层】 余弦衰减：从 1 平滑地降向 0，两头慢，中间快。走过四分之一时还剩 (1+cos(π/4))/2≈0.854。
    return peak * (final_ratio + (1 - final_ratio) * remaining)


def make_optimizer(
    model: nn.Module, betas: tuple[float, float], weight_decay: float
) -> torch.optim.AdamW:
    # 【结构层】 AdamW 为每个参数记两个滑动平均：梯度和梯度的平方。加上参数自己和它的梯度，
    # 每个参数占 4×4=16 字节。nanowhale：110369589×16/2^30≈1.64 GiB，还不含中间结果。
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    # 【算法层】 权重衰减把参数往 0 拉，只用于矩阵。归一化的增益本该在 1 附近，不应被拉向 0。
    return torch.optim.AdamW(groups, betas=betas, fused=True)
    # 【工程层】 fused 把一次更新里的多个逐元素运算合成一个内核，CPU 和 CUDA 都支持。


@dataclass
class Stepper:
    """`parallel` wraps `model` when there are several processes. Each is given all the rows."""

    # 【结构层】 训练的一步：前向传播、反向传播、梯度裁剪、更新参数、更新路由偏置。
    # 一大批数据先分给各个进程，再切成装得进内存的小批次；不计随机失活和舍入误差，
    # 下一词元预测的梯度与切法无关。
    model: CausalLM
    micro_batch_size: int
    parallel: DistributedDataParallel | None = None
    bf16: bool = False
    clip: float = 1.0
    routing_bias_speed: float = 0.001
    rank: int = 0
    world: int = 1

    def train(
        self, optimizer: torch.optim.Optimizer, rows: Sequence[Tensor], rate: float, seed: int
    ) -> tuple[float, float]:
        """Take one step. Return the next-token loss and the gradient's norm before clipping."""
        loss = self.accumulate(rows, seed)
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
        # 【数据流层】 norm.dtype=torch.float32，是一个标量：所有梯度连成一个向量之后的长度
        # 【算法层】 梯度裁剪：长度超过 clip 就整体按比例缩短，方向不变。长度为 4、上限为 1 时，
        # 每个分量都乘 1/4=0.25。必须等全部小批次累积完再做，各自裁剪再相加是另一个方向。
        require(
            math.isfinite(loss) and math.isfinite(norm),
            "the loss or its gradient is no longer finite; try a lower learning_rate",
        )
        # 【工程层】 在更新之前停下。NaN 一旦写进参数就再也出不来，之后保存的检查点还会把完好的那些挤掉。
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        # 【工程层】 反向传播是把梯度加到已有的梯度上。梯度累积靠的正是这一点，所以每步之后必须清空。
        self.model.update_routing_bias(self.routing_bias_speed)
        # 【算法层】 路由偏置不归优化器管，要按这一步里所有进程合计的负载另行调整。
        return loss, float(norm)

    def accumulate(self, rows: Sequence[Tensor], seed: int) -> float:
        """Leave the gradient of the mean loss over every target token of `rows`."""
        self.model.train()
        targets, starts = count_targets(rows), self.my_starts(len(rows))
        # 【工程层】 每个进程都能读到整批数据，自己就数得出目标词元的总数，不必为此通信。
        total = torch.zeros((), device=self.device)
        for start in starts:
            part = rows[start : min(start + starts.step, starts.stop)]
            torch.manual_seed(derive_seed(seed, start))
            # 【工程层】 每个小批次重新播种，随机失活于是只取决于它是哪一步的哪几行，检查点里不必保存随机数的状态。
            share = count_targets(part) / targets
            # 【算法层】 按词元加权。两个小批次各有 10 个和 90 个目标词元，平均损失分别是 4 和 2，
            # 整批的损失是 4×0.1+2×0.9=2.2；直接平均会得到 (4+2)/2=3，前者每个词元的分量就成了后者的 9 倍。
            last = start == starts[-1]
            with self.parallel.no_sync() if self.parallel and not last else nullcontext():
                # 【工程层】 只在最后一个小批次同步梯度，一步只通信一轮。前向传播也必须写在 no_sync 里面，否则不起作用。
                loss, lm_loss = self.losses(self.parallel or self.model, part)
                (loss * share * self.world).backward()
                # 【算法层】 数据并行会对各进程的梯度取平均，而加权之后要的是求和，所以先乘上进程数。
            total += lm_loss.detach() * share
            # 【数据流层】 total.dtype=torch.float32 | requires_grad=False，只用于记录，不连着计算图
        return self.sum_over_processes(total)

    @torch.no_grad()
    def evaluate(self, rows: Sequence[Tensor]) -> float:
        """The mean next-token loss over every target token of `rows`."""
        self.model.eval()
        # 【工程层】 no_grad 和 eval 管的是两件事：前者不记录计算图，后者关闭随机失活，两个都需要。
        targets, starts = count_targets(rows), self.my_starts(len(rows))
        total = torch.zeros((), device=self.device)
        for start in starts:
            part = rows[start : min(start + starts.step, starts.stop)]
            total += self.losses(self.model, part)[1] * (count_targets(part) / targets)
        return self.sum_over_processes(total)

    def losses(self, model: nn.Module, rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            # 【工程层】 混合精度：矩阵乘法用 bfloat16，参数、梯度和优化器状态仍是 float32。参数若也用 bfloat16，
            # 1 加上 0.001 还是 1，小的更新会全部丢失。bfloat16 的范围与 float32 相当，不必像 float16 那样放大损失。
            out = model(*collate(rows, self.device))
        return out.loss, out.lm_loss
        # 【工程层】 只交出两个标量。logits 是最大的一个张量，不该活到下一个小批次。
        # nanowhale：一个小批次的 float32 logits 就有 8×2048×129280×4/2^30≈7.89 GiB。

    def my_starts(self, n_rows: int) -> range:
        first, end = (n_rows * rank // self.world for rank in (self.rank, self.rank + 1))
        # 【算法层】 各进程分得连续的一段，不重不漏。7 行分给 2 个进程，是 3 行和 4 行；有了按词元加权，不必分得一样多。
        return range(first, end, self.micro_batch_size)

    def sum_over_processes(self, value: Tensor) -> float:
        if self.world > 1:
            distributed.all_reduce(value)
        return float(value)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device
