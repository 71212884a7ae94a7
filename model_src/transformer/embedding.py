"""From token ids to vectors that know their position, and back to scores."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_src.layers.config import require
from model_src.layers.masks import token_positions
from model_src.layers.rope import RotaryEmbedding
from model_src.transformer.config import TransformerConfig


class Embedding(nn.Module):
    # 【结构层】 模型的入口和出口：词元嵌入把编号换成向量，位置编码告诉它排在第几；出口再用同一张表给每个词元打分。
    # 为什么需要位置？不带掩码的注意力只比较内容，把输入打乱，输出也只是跟着打乱，“猫追狗”和“狗追猫”就分不出来。
    # 【数据流层】 图例：B=input_ids.shape[0]，S=input_ids.shape[1]，D=self.dim，V=self.config.vocab_size
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config, self.dim = config, config.hidden_size
        self.tokens = nn.Embedding(config.vocab_size, self.dim)
        # 【结构层】 一张可学习的表，每个词元一行。base：37000×512=18,944,000 个参数。
        self.positions = (
            nn.Embedding(config.max_positions, self.dim)
            if config.positions == "learned"
            else SinusoidalPositions(self.dim)
        )
        # 【结构层】 可学习的位置编码是另一张表，每个位置一行。论文两种都试过，效果几乎相同。
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, input_ids: Tensor, past: int, attention_mask: Tensor | None) -> Tensor:
        # 【数据流层】 input_ids.dtype=torch.int64，每个元素是一个词元的编号，还不是向量
        config, total = self.config, past + input_ids.shape[1]
        require(
            config.positions != "learned" or total <= config.max_positions,
            f"{total} tokens do not fit the model's {config.max_positions} learned positions",
        )
        # 【工程层】 表里没有的位置无从查起。提前检查，报的错才能说出原因，而不只是一句下标越界。
        x = self.tokens(input_ids)
        # 【数据流层】 x.shape=(B, S, D) | dtype=model
        # 【算法层】 查表等价于独热向量乘以整张表，只是省掉了那些乘 0 的运算。编号本身的大小没有任何含义。
        if config.scale_embeddings:
            x = x * math.sqrt(self.dim)
            # 【算法层】 base：放大 √512≈22.63 倍。表的初始值很小，而正弦位置编码的均方根是 √0.5≈0.707；
            # 不放大，词元的内容起初会被位置淹没。
        where = self.positions(token_positions(input_ids, past, attention_mask)).to(x.dtype)
        # 【数据流层】 where.shape=(B, S, D) | dtype=model
        out: Tensor = self.dropout(x + where)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 位置是加上去的，不是拼上去的，宽度不变。此后每一层的输入和输出都是这个形状，所以层可以任意堆叠。
        return out

    def scores(self, hidden: Tensor) -> Tensor:
        # 【结构层】 输出头。权重绑定：隐藏状态与哪个词元的嵌入点积大，哪个词元的分数就高，不另设矩阵。
        return F.linear(hidden, self.tokens.weight)
        # 【数据流层】 shape=(hidden.shape[0], hidden.shape[1], V) | dtype=model
        # 【工程层】 直接使用嵌入表，而不是建一个线性层再让两者共用参数：
        # safetensors 的 save_file 拒绝保存共用内存的张量。


class SinusoidalPositions(nn.Module):
    # 【结构层】 正弦位置编码：用一组快慢不同的波给位置计数，像里程表上的各位数字。它没有参数。
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.waves = RotaryEmbedding(dim, base=10000.0)
        # 【结构层】 角度表与旋转位置编码（RoPE）完全相同，所以借用它的实现。区别在用法：这里把波的读数加到输入上，
        # 那里用它旋转查询向量和键向量。

    def forward(self, positions: Tensor) -> Tensor:
        cos, sin = self.waves(positions)
        # 【数据流层】 sin.shape=(B, S, D//2) | dtype=torch.float32
        # 【算法层】 角度等于位置乘以频率，频率从 1 起按等比数列变慢。base：第二个频率是 10000^(-2/512)≈0.96466。
        return torch.stack((sin, cos), dim=-1).flatten(-2)
        # 【数据流层】 shape=(B, S, D) | dtype=torch.float32
        # 【算法层】 偶数列放正弦，奇数列放余弦，位置 1 的头两列是 sin(1)≈0.8415 和 cos(1)≈0.5403。成对出现是关键：
        # 向后移动固定的距离，相当于把每一对转过固定的角度，与起点无关，一个线性层就能表达。
