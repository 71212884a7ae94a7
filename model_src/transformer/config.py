"""Sizes and switches."""

from dataclasses import dataclass, replace
from typing import Literal

from model_src.layers.config import ModelConfig, require


@dataclass(frozen=True)
class TransformerConfig(ModelConfig):
    # 【结构层】 默认值就是 2017 年论文里的基础模型。后来的 GPT 改动了几处，这里都做成开关，可以逐项对照。
    may_be_zero = ("num_encoder_layers",)

    vocab_size: int = 37000
    hidden_size: int = 512
    num_attention_heads: int = 8
    # 【结构层】 各头平分 hidden_size，所以改变头数不改变参数量。base：头维度是 512/8=64。
    intermediate_size: int = 2048
    num_encoder_layers: int = 6
    # 【结构层】 取 0 就去掉了编码器和交叉注意力，剩下的是只有解码器的模型。
    num_decoder_layers: int = 6

    norm_first: bool = False
    # 【结构层】 False 是论文的后置归一化（Post-LN），True 是如今通行的前置归一化（Pre-LN），见 Residual。
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    max_positions: int = 1024
    # 【结构层】 只约束可学习的位置编码，是那张表的行数；正弦位置编码对任何位置都算得出来。
    scale_embeddings: bool = True
    activation: Literal["relu", "gelu_tanh"] = "relu"
    attention_form: Literal["plain", "fused"] = "fused"
    # 【结构层】 plain 把注意力的每一步都写出来，fused 交给 PyTorch 的融合内核，两者在数学上等价。
    dropout: float = 0.1
    layer_norm_eps: float = 1e-5
    initializer_range: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.hidden_size % self.num_attention_heads == 0,
            "num_attention_heads must divide hidden_size",
        )
        require(
            self.positions == "learned" or self.hidden_size % 2 == 0,
            "sinusoidal positions need an even hidden_size",
        )
        require(self.dropout < 1, "dropout must be below 1")
        require(
            self.num_encoder_layers + self.num_decoder_layers <= 1000,
            "num_encoder_layers and num_decoder_layers can total at most 1000",
        )


TINY = TransformerConfig(
    vocab_size=97,
    hidden_size=48,
    num_attention_heads=6,
    intermediate_size=104,
    num_encoder_layers=2,
    num_decoder_layers=3,
)
# 【结构层】 各个尺寸故意互不相同：两个轴一旦写反，形状就对不上。
GPT2 = TransformerConfig(
    vocab_size=50257,
    hidden_size=768,
    num_attention_heads=12,
    intermediate_size=3072,
    num_encoder_layers=0,
    num_decoder_layers=12,
    norm_first=True,
    positions="learned",
    scale_embeddings=False,
    activation="gelu_tanh",
)
# 【结构层】 最小的 GPT-2，共 124,439,808 个参数。“可学习的位置编码加前置归一化”是它的做法，不是原始的 Transformer。
PRESETS = {
    "tiny": TINY,
    "tiny-decoder": replace(TINY, num_encoder_layers=0, norm_first=True, positions="learned"),
    "base": TransformerConfig(),
    "gpt2": GPT2,
}
