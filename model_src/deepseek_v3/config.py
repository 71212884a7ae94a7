"""Sizes and switches. Names follow the released config.json."""

import math
from dataclasses import dataclass
from typing import Literal

from model_src.layers.config import ModelConfig, require
from model_src.layers.rope import Yarn


@dataclass(frozen=True)
class DeepseekV3Config(ModelConfig):
    may_be_zero = ("first_k_dense_replace", "num_nextn_predict_layers")

    vocab_size: int = 129280
    hidden_size: int = 7168
    num_hidden_layers: int = 61
    first_k_dense_replace: int = 3
    intermediate_size: int = 18432

    num_attention_heads: int = 128
    q_lora_rank: int = 1536
    kv_lora_rank: int = 512
    qk_nope_head_dim: int = 128
    qk_rope_head_dim: int = 64
    v_head_dim: int = 128
    attention_form: Literal["auto", "plain", "absorbed"] = "auto"

    n_routed_experts: int = 256
    n_shared_experts: int = 1
    moe_intermediate_size: int = 2048
    num_experts_per_tok: int = 8
    n_group: int = 8
    topk_group: int = 4
    routed_scaling_factor: float = 2.5

    rope_theta: float = 10000.0
    rope_factor: float = 40.0
    original_max_position_embeddings: int = 4096
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    mscale: float = 1.0

    num_nextn_predict_layers: int = 1
    mtp_loss_weight: float = 0.3
    rms_norm_eps: float = 1e-6
    initializer_range: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        group_size, rest = divmod(self.n_routed_experts, self.n_group)
        require(group_size >= 2 and not rest, "n_group must split the experts evenly, 2+ a group")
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
        return gain**2 / math.sqrt(self.qk_nope_head_dim + self.qk_rope_head_dim)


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
