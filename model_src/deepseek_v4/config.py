"""Sizes and switches. Names follow the released config.json where it has one."""

from dataclasses import dataclass
from typing import Literal

from model_src.layers.config import ModelConfig, require
from model_src.layers.rope import Yarn

LayerType = Literal["window", "csa", "hca"]
PAIR: tuple[LayerType, ...] = ("csa", "hca")


@dataclass(frozen=True)
class DeepseekV4Config(ModelConfig):
    # 【结构层】 默认值就是 DeepSeek-V4-Flash。这里没有 kv_lora_rank，也没有值向量的维数：
    # DeepSeek-V3 的潜向量展开已经去掉了，同一个向量既当键向量又当值向量。
    may_be_zero = ("num_hash_layers",)

    vocab_size: int = 129280
    hidden_size: int = 4096
    num_hidden_layers: int = 43
    layer_types: tuple[LayerType, ...] = ("window", "window", *PAIR * 20, "csa")
    # 【结构层】 每层怎样看远处。window 只有滑动窗口；csa 另加压缩稀疏注意力；hca 另加重度压缩注意力。
    # flash：开头 2 层只有窗口，此后两种交替，各有 21 层和 20 层。

    num_attention_heads: int = 64
    head_dim: int = 512
    qk_rope_head_dim: int = 64
    # 【结构层】 每个头的最后这些分量做旋转位置编码。它们包含在 head_dim 之内，不像 DeepSeek-V3 那样另加一段。
    q_lora_rank: int = 1024
    o_groups: int = 8
    o_lora_rank: int = 1024
    # 【结构层】 分组输出投影的组数，以及每一组降到的维数。
    sliding_window: int = 128
    # 【结构层】 不经压缩就能看到的词元数，包括自己。三种层都有这个窗口。

    csa_ratio: int = 4
    hca_ratio: int = 128
    # 【结构层】 两种压缩比：每来这么多个词元，产生一个压缩条目。
    index_n_heads: int = 64
    index_head_dim: int = 128
    index_topk: int = 512
    # 【结构层】 索引器为每个词元留下的压缩条目数。flash：上下文不超过 512×4=2048 个词元时全部入选，再长才真正稀疏。

    hc_mult: int = 4
    hc_sinkhorn_iters: int = 20
    # 【结构层】 超连接里残差流的条数，以及 Sinkhorn 迭代的轮数。

    n_routed_experts: int = 256
    moe_intermediate_size: int = 2048
    num_experts_per_tok: int = 6
    num_hash_layers: int = 3
    # 【结构层】 开头这几层用哈希路由。DeepSeek-V3 的开头是稠密层，这里每一层都是混合专家层。
    routed_scaling_factor: float = 1.5
    swiglu_limit: float | None = 10.0
    # 【结构层】 专家内部两路激活的截断阈值，None 表示不截断。

    rope_theta: float = 10000.0
    compress_rope_theta: float = 160000.0
    # 【结构层】 两套频率：只有窗口的层用前一个底数；带压缩器的层要看得很远，用后一个，并且加上 YaRN。
    rope_factor: float = 16.0
    original_max_position_embeddings: int = 65536
    # 【结构层】 YaRN 从这个长度向外扩展。flash：65536×16=1048576。rope_factor 取 1 就关闭了 YaRN。
    beta_fast: float = 32.0
    beta_slow: float = 1.0

    rms_norm_eps: float = 1e-6
    initializer_range: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            len(self.layer_types) == self.num_hidden_layers <= 1000,
            "layer_types must name each of num_hidden_layers layers, at most 1000",
        )
        require(self.hc_sinkhorn_iters <= 1000, "hc_sinkhorn_iters can be at most 1000")
        require(
            self.num_hash_layers <= self.num_hidden_layers,
            "num_hash_layers must not exceed num_hidden_layers",
        )
        require(
            self.num_attention_heads * self.head_dim % self.o_groups == 0,
            "o_groups must divide num_attention_heads * head_dim",
        )
        require(
            self.num_experts_per_tok <= self.n_routed_experts,
            "num_experts_per_tok must not exceed n_routed_experts",
        )
        require(
            self.qk_rope_head_dim % 2 == self.head_dim % 2 == self.index_head_dim % 2 == 0,
            "qk_rope_head_dim, head_dim and index_head_dim must be even",
        )
        require(self.qk_rope_head_dim <= self.head_dim, "qk_rope_head_dim must not exceed head_dim")
        require(
            "csa" not in self.layer_types or self.qk_rope_head_dim <= self.index_head_dim,
            "index_head_dim must be at least qk_rope_head_dim",
        )
        require(self.swiglu_limit != 0, "swiglu_limit=0 would zero every expert; null turns it off")
        require(
            min(self.rope_theta, self.compress_rope_theta) > 1 and self.rope_factor >= 1,
            "need rope_theta > 1, compress_rope_theta > 1, rope_factor ≥ 1",
        )
        require(self.beta_fast >= self.beta_slow > 0, "need beta_fast ≥ beta_slow > 0")

    @property
    def yarn(self) -> Yarn | None:
        length = self.original_max_position_embeddings
        yarn = Yarn(self.rope_factor, length, self.beta_fast, self.beta_slow)
        return yarn if self.rope_factor > 1 else None
        # 【算法层】 只取 YaRN 对频率的改动。DeepSeek-V3 还会放大注意力分数，DeepSeek-V4 不放大。


PRESETS = {
    "tiny": DeepseekV4Config(
        vocab_size=97,
        hidden_size=64,
        num_hidden_layers=3,
        layer_types=("window", "csa", "hca"),
        num_attention_heads=8,
        head_dim=40,
        qk_rope_head_dim=16,
        q_lora_rank=48,
        o_groups=2,
        o_lora_rank=28,
        sliding_window=13,
        hca_ratio=11,
        index_n_heads=12,
        index_head_dim=22,
        index_topk=6,
        hc_mult=5,
        n_routed_experts=18,
        moe_intermediate_size=24,
        num_experts_per_tok=7,
        num_hash_layers=1,
    ),
    "nanowhale": DeepseekV4Config(
        hidden_size=320,
        num_hidden_layers=8,
        layer_types=("window",) * 8,
        num_attention_heads=8,
        head_dim=96,
        qk_rope_head_dim=32,
        q_lora_rank=160,
        o_groups=2,
        o_lora_rank=80,
        sliding_window=2048,
        hc_sinkhorn_iters=2,
        n_routed_experts=4,
        moe_intermediate_size=640,
        num_experts_per_tok=2,
        num_hash_layers=0,
        swiglu_limit=None,
    ),
    "flash": DeepseekV4Config(),
}
# 【结构层】 tiny 三种层各有一层，各个尺寸故意互不相同：两个轴一旦写反，形状就对不上。
# nanowhale 取 NanoWhale 的尺寸，窗口与它的上下文一样长；它与发布的 NanoWhale 不是同一个函数，权重不能直接加载。
