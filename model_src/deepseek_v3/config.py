"""Sizes and switches. Names follow the released config.json."""

import math
from dataclasses import dataclass
from typing import Literal

from model_src.layers.config import ModelConfig, require
from model_src.layers.rope import Yarn


@dataclass(frozen=True)
class DeepseekV3Config(ModelConfig):
    # 【结构层】 默认值就是完整的 671b 模型。这里没有键值头数，也没有窗口大小：
    # DeepSeek-V3 既不用分组查询注意力，也不用滑动窗口。
    may_be_zero = ("first_k_dense_replace", "num_nextn_predict_layers")

    vocab_size: int = 129280
    hidden_size: int = 7168
    num_hidden_layers: int = 61
    first_k_dense_replace: int = 3
    # 【结构层】 开头这几层是稠密层，其余都是混合专家层。671b：num_hidden_layers-first_k_dense_replace=61-3=58。
    intermediate_size: int = 18432
    # 【结构层】 稠密层的宽度，恰好等于混合专家层里一个词元经过的专家宽度之和。671b：(8+1)×2048=18432。

    num_attention_heads: int = 128
    q_lora_rank: int = 1536
    kv_lora_rank: int = 512
    # 【结构层】 查询向量和键值各有一个潜向量，这两项是它们的维数。名字里的 lora 只表示低秩，
    # 与微调用的低秩适配无关。
    qk_nope_head_dim: int = 128
    qk_rope_head_dim: int = 64
    # 【结构层】 每个头的查询向量和键向量都分两段：nope 段不带位置，rope 段做旋转位置编码。671b：128+64=192。
    v_head_dim: int = 128
    # 【结构层】 值向量不参与打分，维数不必与键向量相同。各头拼起来也不必等于 hidden_size，671b：128×128=16384。
    attention_form: Literal["auto", "plain", "absorbed"] = "auto"
    # 【结构层】 注意力的两种算法结果相同，只差速度；auto 按计算量自动挑选。

    n_routed_experts: int = 256
    n_shared_experts: int = 1
    moe_intermediate_size: int = 2048
    num_experts_per_tok: int = 8
    n_group: int = 8
    topk_group: int = 4
    # 【结构层】 路由专家按编号均分成 n_group 组，每个词元只能从其中 topk_group 组里挑。
    routed_scaling_factor: float = 2.5

    rope_theta: float = 10000.0
    rope_factor: float = 40.0
    original_max_position_embeddings: int = 4096
    # 【结构层】 预训练的序列长度，YaRN 从它向外扩展；它不是滑动窗口的大小。rope_factor 取 1 就关闭了 YaRN。
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    mscale: float = 1.0

    num_nextn_predict_layers: int = 1
    mtp_loss_weight: float = 0.3
    # 【结构层】 多词元预测模块的个数，以及它在总损失里的权重。技术报告在前 10T 个词元用 0.3，之后降到 0.1。
    rms_norm_eps: float = 1e-6
    initializer_range: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        group_size, rest = divmod(self.n_routed_experts, self.n_group)
        require(group_size >= 2 and not rest, "n_group must split the experts evenly, 2+ a group")
        require(
            self.num_hidden_layers + self.num_nextn_predict_layers <= 1000,
            "num_hidden_layers and num_nextn_predict_layers can total at most 1000",
        )
        require(self.topk_group <= self.n_group, "topk_group must not exceed n_group")
        require(
            self.num_experts_per_tok <= self.topk_group * group_size,
            "num_experts_per_tok must not exceed the experts in topk_group groups",
        )
        require(self.qk_rope_head_dim % 2 == 0, "qk_rope_head_dim must be even")
        require(
            self.rope_theta > 1 and self.rope_factor >= 1, "need rope_theta > 1, rope_factor ≥ 1"
        )
        require(self.beta_fast >= self.beta_slow > 0, "need beta_fast ≥ beta_slow > 0")

    @property
    def yarn(self) -> Yarn | None:
        length = self.original_max_position_embeddings
        yarn = Yarn(self.rope_factor, length, self.beta_fast, self.beta_slow)
        return yarn if self.rope_factor > 1 else None

    @property
    def softmax_scale(self) -> float:
        gain = 1 + 0.1 * self.mscale * math.log(self.rope_factor)
        # 【算法层】 YaRN 的温度修正：上下文变长后，把注意力分数整体放大一些，让权重更集中。
        # 671b：1+0.1×ln(40)≈1.368888。
        return gain**2 / math.sqrt(self.qk_nope_head_dim + self.qk_rope_head_dim)
        # 【算法层】 查询向量和键向量各放大 gain 倍，点积就放大它的平方倍。
        # 671b：(1+0.1×ln(40))^2/√192≈0.135234，而不带修正的 1/√192≈0.072169。
        # 【工程层】 修正放在这里，对两段分量同时生效；若乘到 cos 和 sin 上，就只放大了带位置的那一段，
        # 结果并不相同。


PRESETS = {
    "tiny": DeepseekV3Config(
        vocab_size=97,
        hidden_size=64,
        num_hidden_layers=4,
        first_k_dense_replace=1,
        intermediate_size=104,
        num_attention_heads=8,
        q_lora_rank=40,
        kv_lora_rank=36,
        qk_nope_head_dim=12,
        qk_rope_head_dim=20,
        v_head_dim=14,
        n_routed_experts=30,
        n_shared_experts=2,
        moe_intermediate_size=24,
        num_experts_per_tok=7,
        n_group=5,
        topk_group=3,
    ),
    "671b": DeepseekV3Config(),
}
# 【结构层】 tiny 的各个尺寸故意互不相同：两个轴一旦写反，形状就对不上。
