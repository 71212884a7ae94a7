"""Multi-head attention: one class for self-attention and cross-attention."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.transformer.config import TransformerConfig


class MultiHeadAttention(nn.Module):
    # 【结构层】 多头注意力：让每个词元从别的词元那里取信息。查询向量表示“我在找什么”，键向量表示“我能被怎样找到”，
    # 值向量是“找到我之后拿走什么”。三者来自同一段序列，就是自注意力；后两者来自编码器，就是交叉注意力。
    # 【算法层】 为什么要多个头？一个头对每个词元只有一组总和为 1 的权重，想同时看主语和前一个词，
    # 就只能得到两者的平均。分成几个头，各有各的权重，结果也分开存放。每个头相应变窄，所以矩阵乘法的总量不变。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，T=memory.shape[3]，M=seen.shape[1]，H=self.n_heads，
    # Dk=self.head_dim，D=self.dim
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.dim, self.n_heads = config.hidden_size, config.num_attention_heads
        self.head_dim = self.dim // self.n_heads
        self.fused, self.dropout = config.attention_form == "fused", config.dropout
        self.q_proj = nn.Linear(self.dim, self.dim)
        # 【结构层】 论文给每个头各写了一个窄矩阵；把它们并排放在一起，就是这一个方阵，一次乘法算出所有头。
        self.kv_proj = nn.Linear(self.dim, 2 * self.dim)
        # 【结构层】 键向量和值向量的输入总是同一个，所以再合并一次：前一半输出是键向量，后一半是值向量。
        self.o_proj = nn.Linear(self.dim, self.dim)
        # 【结构层】 连同偏置，base 的一个注意力模块有 4×(512×512+512)=1,050,624 个参数，与序列长度无关。

    def remember(self, seen: Tensor) -> Tensor:
        """The keys and values of the tokens to be looked at, stacked."""
        # 【结构层】 被查看的一方单独计算，因为结果可以复用：生成时把它存起来，就是键值缓存。
        pairs: Tensor = self.kv_proj(seen).unflatten(-1, (2, self.n_heads, self.head_dim))
        # 【数据流层】 pairs.shape=(B, M, 2, H, Dk) | dtype=model
        return pairs.permute(0, 2, 3, 1, 4)
        # 【数据流层】 shape=(B, 2, H, M, Dk) | dtype=model

    def forward(
        self, x: Tensor, memory: Tensor, mask: Tensor | None, causal: bool = False
    ) -> Tensor:
        """Let x look at `memory`, from `remember`. `mask` is True where a key is visible.

        `causal` stands for a square causal mask, so that the fused kernel needs none.
        """
        batch, length, _ = x.shape
        q = self.q_proj(x).view(batch, length, self.n_heads, self.head_dim)
        # 【数据流层】 q.shape=(B, S, H, Dk) | dtype=model
        # 【工程层】 view 不搬数据，只是换一种方式数同一块内存。拆开一个轴总是可以的。
        q = q.transpose(1, 2)
        # 【数据流层】 q.shape=(B, H, S, Dk) | dtype=model
        # 【工程层】 矩阵乘法只作用于最后两维，前面的都当作批次。把头换到前面，各头就能互不干扰地一起算。
        k, v = memory.unbind(dim=1)
        # 【数据流层】 k.shape=(B, H, T, Dk) | dtype=model
        # 【算法层】 提问的词元数和被查看的词元数不必相等：译文可以看一段更长的原文，一个新词元可以看全部历史。
        if self.fused:
            dropout = self.dropout if self.training else 0.0
            # 【工程层】 融合内核是个函数，不知道模型是否处于 eval 模式；不在这里置 0，推理时也会随机失活。
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_causal=causal)
            # 【数据流层】 heads.shape=(B, H, S, Dk) | dtype=model
            # 【工程层】 与 attend 在数学上等价，但条件允许时会分块计算，不必存下随序列长度的平方增长的分数矩阵。
        else:
            heads = self.attend(q, k, v, mask)
        merged = heads.transpose(1, 2).reshape(batch, length, self.dim)
        # 【数据流层】 merged.shape=(B, S, D) | dtype=model
        # 【工程层】 view 什么时候会失败？要合并的两个轴在内存里不相邻的时候。attend 的结果按头存放，
        # transpose 只改步长、不搬数据，同一个词元的各个头仍相隔很远，view 就会报错；reshape 会在必要时复制一份。
        # 条件是步长相容，并不是张量必须连续。
        out: Tensor = self.o_proj(merged)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 拼接只是把各头的结果摆在一起，经过这个矩阵，它们才相互混合。
        return out

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        # 【结构层】 缩放点积注意力，共四步：打分、遮挡、归一化、加权平均。其中没有任何参数。
        scores = q @ k.mT / math.sqrt(self.head_dim)
        # 【数据流层】 scores.shape=(B, H, S, T) | dtype=model
        # 【算法层】 s=q·k/√d_k，s对应scores，d_k对应head_dim。为什么除以 √d_k？若各分量独立、均值为 0、方差为 1，
        # 点积是 d_k 项之和，方差就是 d_k。base：标准差是 √64=8。分数相差 8，权重就相差 exp(8)≈2981 倍，
        # softmax 几乎只剩一项，梯度也趋于 0。除过之后，标准差回到 1。
        if mask is not None:
            scores = scores.masked_fill(~mask, -torch.inf)
            # 【算法层】 为什么在 softmax 之前遮挡？负无穷的指数是 0，被遮住的词元连分母都进不去。
            # 若事后才把权重置 0，剩下的权重之和不再是 1，而且分母里留着未来词元的分数，答案就泄露了。
            # 填 0 也不行：exp(0)=1，它照样分得到权重。
        weights = scores.softmax(dim=-1, dtype=torch.float32)
        # 【数据流层】 weights.shape=(B, H, S, T) | dtype=torch.float32
        # 【算法层】 沿最后一维归一化，每个提问的词元得到一组总和为 1 的注意力权重。三个分数是 2、1、负无穷时，
        # 第一个权重是 exp(2)/(exp(2)+exp(1))≈0.731，第二个约为 0.269，第三个是 0。
        if mask is not None:
            weights = weights.masked_fill(~mask, 0)
            # 【工程层】 只为一种情形：原文全是填充词元，整行都被遮住，softmax 算出 NaN。置 0 之后与融合内核一致。
        return F.dropout(weights, self.dropout, self.training).to(v.dtype) @ v
        # 【数据流层】 shape=(B, H, S, Dk) | dtype=model
        # 【算法层】 o=Σ_j w_j×v_j，o对应返回值，w对应weights。被查看的那个轴在求和中消失了，
        # 所以不论看了多少词元，每个提问的词元都只得到一个向量。
