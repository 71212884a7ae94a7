"""Compression along the sequence: a block of tokens becomes one entry."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.deepseek_v4.cache import CompressorState, Timeline, take
from model_src.deepseek_v4.config import DeepseekV4Config
from model_src.deepseek_v4.rope import rotate, turns_at
from model_src.layers.norm import RMSNorm
from model_src.layers.rope import RotaryEmbedding


class Compressor(nn.Module):
    # 【结构层】 压缩器：把每 ratio 个词元合成一个压缩条目。DeepSeek-V3 压的是每个词元的宽度，缓存的条数不变；
    # 这里压的是条数。做法是带权重的池化：每个词元给出一份内容和一份分数，按分数加权平均。
    # 【结构层】 压缩稀疏注意力（CSA）打开 overlap，一个条目取材于本块和前一块；重度压缩注意力（HCA）只取本块。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，R=self.ratio，P=self.span，De=self.dim，W=self.width，
    # J=count，C=(timeline.past+x.shape[1])//self.ratio
    def __init__(self, config: DeepseekV4Config, dim: int, ratio: int, overlap: bool) -> None:
        super().__init__()
        self.dim, self.ratio, self.overlap = dim, ratio, overlap
        self.span, self.width = (2 * ratio, 2 * dim) if overlap else (ratio, dim)
        # 【结构层】 span 是一个条目取材的词元数。重叠时每个词元要用两次，一次进本块的条目，一次进下一块的，
        # 两次各有一套内容和分数，所以投影加宽一倍。
        self.kv_proj = nn.Linear(config.hidden_size, self.width, bias=False)
        self.gate_proj = nn.Linear(config.hidden_size, self.width, bias=False)
        self.position_bias = nn.Parameter(torch.zeros(ratio, self.width))
        # 【结构层】 块内每个位置一行可学习的偏置。加权平均本身不分先后，有了它，一个通道才能专门留意块首或块尾。
        self.kv_norm = RMSNorm(dim, config.rms_norm_eps)
        base = config.compress_rope_theta
        self.rotary = RotaryEmbedding(config.qk_rope_head_dim, base, config.yarn)

    def forward(self, x: Tensor, timeline: Timeline, state: CompressorState) -> Tensor:
        """Absorb x (batch, length, hidden), and return every entry that a row can have by now."""
        ratio, length = self.ratio, x.shape[1]
        before, after = timeline.past // ratio, (timeline.past + length) // ratio
        idle = before == after and timeline.real is None and not torch.is_grad_enabled()
        if idle and state.entries is not None:
            state.waiting.append(x)
            return state.entries[:, :after]
            # 【工程层】 没有凑满新的一块，就连投影也先不做，攒到一起再乘，权重只需从内存读一遍。
            # flash：逐个词元解码时，两种压缩器分别每 4 步和每 128 步才计算一次。
        tokens = self.absorb(x, timeline.real, state)
        # 【数据流层】 tokens.dtype=model，先前剩下的词元在前，本次送入的在后
        held, count = tokens.shape[1] - length, -(-length // ratio)
        start = timeline.positions[:, :1]
        numbers = start // ratio + torch.arange(count, device=x.device)
        # 【数据流层】 numbers.shape=(B, J) | dtype=torch.int64
        # 【算法层】 本次可能完成的块的编号，从每行正在填的那一块数起。个数向上取整，一律按最多的情形算，
        # 形状就不依赖数据。
        slots = numbers.unsqueeze(-1) * ratio + torch.arange(
            ratio - self.span, ratio, device=x.device
        )
        # 【数据流层】 slots.shape=(B, J, P) | dtype=torch.int64
        # 【算法层】 每个条目取材的位置。压缩比为 4 且重叠时，1 号条目取 0 到 7，2 号取 4 到 11，
        # 0 号取 -4 到 3。步长仍是 4，所以重叠并不增加条目。
        columns = (slots.flatten(1) - start + held).clamp(0, held + length - 1)
        blocks = take(tokens, columns).unflatten(1, (count, self.span))
        # 【数据流层】 blocks.shape=(B, J, P, 2*W) | dtype=model
        entries = self.kv_norm(self.pool(blocks, slots))
        # 【数据流层】 entries.shape=(B, J, De) | dtype=model
        # 【算法层】 互不相关的向量平均之后会变短。归一化把长度调回来，
        # 条目才能和窗口里的向量在同一个 softmax 里比较。
        turns = turns_at(self.rotary, numbers * ratio, self.dim)
        # 【算法层】 先池化，后旋转：若各自转过再平均，转得快的分量会相互抵消。条目的位置记为本块的第一个词元，
        # 压缩比为 128 时，2 号条目在 2×128=256。
        entries = rotate(entries.unsqueeze(2), turns).squeeze(2)
        return state.write(entries, numbers, before + count)[:, :after]
        # 【数据流层】 shape=(B, C, De) | dtype=model

    def absorb(self, x: Tensor, real: Tensor | None, state: CompressorState) -> Tensor:
        """Project the waiting tokens and x, and return them after the pending ones."""
        if state.waiting:
            x, state.waiting = torch.cat((*state.waiting, x), dim=1), []
            if real is not None:
                real = F.pad(real, (x.shape[1] - real.shape[1], 0), value=True)
                # 【结构层】 只有不带填充的调用才会攒下词元，所以它们都是真实词元。
        projected = torch.cat((self.kv_proj(x), self.gate_proj(x)), dim=-1)
        # 【数据流层】 projected.shape=(B, x.shape[1], 2*W) | dtype=model
        # 【结构层】 前一半是内容，后一半是分数。这份内容与滑动窗口里的向量无关，各有各的投影。
        return state.pending.extend(projected, self.span - 1, real)
        # 【算法层】 接上先前剩下的词元。一个尚未完成的条目至少还差一个词元，所以留 span-1 个总是够用。

    def pool(self, blocks: Tensor, slots: Tensor) -> Tensor:
        values, gates = blocks.float().chunk(2, dim=-1)
        # 【数据流层】 values.shape=(B, J, P, W) | dtype=torch.float32
        gates = gates + self.position_bias.repeat(self.span // self.ratio, 1)
        if self.overlap:
            values, gates = self.own_halves(values), self.own_halves(gates)
            # 【数据流层】 gates.shape=(B, J, 2*R, De) | dtype=torch.float32
            gates = gates.masked_fill(slots.unsqueeze(-1) < 0, -torch.inf)
            # 【算法层】 0 号条目没有前一块，那几个位置的分数填负无穷，权重就是 0。
        weights = gates.softmax(dim=2)
        # 【数据流层】 weights.shape=(B, J, P, De) | dtype=torch.float32
        # 【算法层】 softmax 沿词元做，每个通道各有一套权重。所以条目并不是挑出一个词元做代表：
        # 它的一些通道可以来自人名，另一些来自动词。
        return (weights * values).sum(dim=2).to(blocks.dtype)
        # 【数据流层】 shape=(B, J, De) | dtype=model
        # 【算法层】 e=Σ_j w_j×v_j，e对应返回值，w对应weights，v对应values。某个通道上，
        # 两个词元的分数为 2 和 0、内容为 1 和 5，结果是 (exp(2)×1+5)/(exp(2)+1)≈1.477，偏向分数高的那个。

    def own_halves(self, both: Tensor) -> Tensor:
        previous, current = both.chunk(2, dim=2)
        # 【数据流层】 previous.shape=(B, J, R, 2*De) | dtype=torch.float32
        return torch.cat((previous[..., : self.dim], current[..., self.dim :]), dim=2)
        # 【算法层】 两倍宽的投影里，前一块的词元用前一半，本块的词元用后一半，两者都参与条目的每个通道。
        # 有了重叠，被块的边界切开的短语仍能完整地落进同一个条目。
