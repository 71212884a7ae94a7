"""One layer of the encoder or the decoder, and its smaller parts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from model_src.layers.cache import SequenceBuffer
from model_src.transformer.attention import MultiHeadAttention
from model_src.transformer.config import TransformerConfig


class Source(NamedTuple):
    # 【结构层】 编码器交给解码器的全部东西：原文每个词元的隐藏状态，以及哪些词元是真实的。
    hidden: Tensor
    mask: Tensor | None


@dataclass
class LayerCache:
    # 【结构层】 一个解码层的键值缓存。own 属于自注意力，每步增长；source 属于交叉注意力，原文不变，它也不变。
    own: SequenceBuffer = field(default_factory=SequenceBuffer)
    source: Tensor | None = None


class Block(nn.Module):
    # 【结构层】 一层 Transformer。编码层有两个子层：自注意力和前馈网络。解码层给自注意力加上因果掩码；
    # 有原文要读时，中间再插入一个交叉注意力。
    # 【数据流层】 图例：B=x.shape[0]，S=x.shape[1]，M=source.hidden.shape[1]，T=cache.own.length，
    # D=self.config.hidden_size，I=self.config.intermediate_size，H=self.config.num_attention_heads，Dk=D//H
    def __init__(self, config: TransformerConfig, reads_source: bool) -> None:
        super().__init__()
        self.config = config
        self.self_attn, self.self_residual = MultiHeadAttention(config), Residual(config)
        if reads_source:
            self.cross_attn, self.cross_residual = MultiHeadAttention(config), Residual(config)
            # 【结构层】 与自注意力是同一个类，参数各自独立，区别只在键向量和值向量从哪里来。
        self.ffn, self.ffn_residual = FeedForward(config), Residual(config)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None,
        causal: bool = False,
        source: Source | None = None,
        cache: LayerCache | None = None,
    ) -> Tensor:
        x = self.self_residual(x, lambda y: self.read_self(y, mask, causal, cache))
        # 【数据流层】 x.shape=(B, S, D) | dtype=model
        if source is not None:
            x = self.cross_residual(x, lambda y: self.read_source(y, source, cache))
            # 【算法层】 先看自己写到了哪里，再带着这个问题去查原文。
        out: Tensor = self.ffn_residual(x, self.ffn)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        return out

    def read_self(
        self, x: Tensor, mask: Tensor | None, causal: bool, cache: LayerCache | None
    ) -> Tensor:
        memory = self.self_attn.remember(x)
        # 【数据流层】 memory.shape=(B, 2, H, S, Dk) | dtype=model
        if cache is not None:
            memory = cache.own.append(memory)
            # 【数据流层】 memory.shape=(B, 2, H, T, Dk) | dtype=model
            # 【算法层】 旧词元的查询向量不会再用到，所以不必存。gpt2：每个词元要存 12×2×768=18432 个数。
            # DeepSeek-V3 和 DeepSeek-V4 对注意力的改造，主要就是为了缩小这份缓存。
        out: Tensor = self.self_attn(x, memory, mask, causal)
        return out

    def read_source(self, x: Tensor, source: Source, cache: LayerCache | None) -> Tensor:
        memory = None if cache is None else cache.source
        if memory is None:
            memory = self.cross_attn.remember(source.hidden)
            # 【数据流层】 memory.shape=(B, 2, H, M, Dk) | dtype=model
            # 【算法层】 每个解码层读的都是编码器最后一层的输出，而不是与自己层号相同的那一层。
        if cache is not None:
            cache.source = memory
        out: Tensor = self.cross_attn(x, memory, source.mask)
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        # 【算法层】 这里没有因果掩码：原文是已知的，译文的第一个词元就可以看到原文的结尾。
        return out


class Residual(nn.Module):
    # 【结构层】 包在每个子层外面的残差连接和层归一化（LayerNorm）。子层只需学一个修正量，加回原来的输入；
    # 它什么都没学到时，信息也照样通过，网络因此可以叠得很深。
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        # 【算法层】 对每个词元的向量单独减去均值、除以标准差，再逐通道乘增益、加偏置。它不跨词元，也不跨批次。
        # 【工程层】 eps 是做什么的？它加在根号里的方差上。各分量全都相等时方差为 0，没有它就是 0 除以 0；
        # 有了它，分母至少是 √0.00001≈0.00316，微小的舍入误差也不会被无限放大。
        self.dropout = nn.Dropout(config.dropout)
        # 【算法层】 训练时随机把一部分分量置 0，其余的放大，使期望不变；比例取 0.1 时放大 1/(1-0.1)≈1.111 倍。

    def forward(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        if self.config.norm_first:
            out: Tensor = x + self.dropout(sublayer(self.norm(x)))
            # 【算法层】 前置归一化（Pre-LN）：归一化的只是送进子层的副本。主干上只有加法，梯度从最后一层直通第一层。
        else:
            out = self.norm(x + self.dropout(sublayer(x)))
            # 【算法层】 后置归一化（Post-LN），即论文的写法：先加，再归一化。归一化挡在主干上，
            # 梯度每过一个子层都被改变一次，所以训练初期更依赖学习率预热。
        return out
        # 【数据流层】 out.shape=(B, S, D) | dtype=model


class FeedForward(nn.Module):
    # 【结构层】 前馈网络：升维、激活、降维。注意力在词元之间搬运信息，这里对每个词元单独加工，各位置共用一套参数。
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size)
        # 【结构层】 base：两层共 2×512×2048+2048+512=2,099,712 个参数，约是一个注意力模块的两倍。
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.up_proj(x)
        # 【数据流层】 wide.shape=(B, S, I) | dtype=model
        relu = self.config.activation == "relu"
        active = F.relu(wide) if relu else F.gelu(wide, approximate="tanh")
        # 【算法层】 没有激活函数，两个线性层就等于一个。ReLU 把负数置 0；GELU 是它的平滑版本，GPT-2 用的是其近似式。
        out: Tensor = self.down_proj(self.dropout(active))
        # 【数据流层】 out.shape=(B, S, D) | dtype=model
        return out
