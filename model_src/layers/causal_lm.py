"""The interface that generation, training and the commands expect of a causal model."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from model_src.layers.cache import Cache
from model_src.layers.config import ModelConfig, require
from model_src.layers.routing import BalancedRouter


class Output(NamedTuple):
    """`loss` is what training minimises; `lm_loss` is its next-token part, for perplexity."""

    # 【结构层】 logits 是尚未经过 softmax 的分数。loss 用于反向传播，可能含有附加的训练目标；
    # 算困惑度要用 lm_loss。

    logits: Tensor
    loss: Tensor | None = None
    lm_loss: Tensor | None = None


class CausalLM(nn.Module, ABC):
    # 【结构层】 因果语言模型的共同接口：读入一段词元，在每个位置给下一个词元打分。
    # 生成和训练的代码只依赖这里列出的方法。
    config: ModelConfig
    gradient_checkpointing = False
    # 【结构层】 梯度检查点的开关：打开后每层只保留输入，中间结果到反向传播时再算一遍，用计算换内存。

    @abstractmethod
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: Cache[Any] | None = None,
        last_only: bool = False,
    ) -> Output:
        """Score the next token after each of `input_ids` (batch, length).

        `attention_mask` is true or 1 at real tokens, and spans cached and new tokens.
        `labels` line up with `input_ids`, unshifted; -100 is left out of the loss.
        `cache` is updated in place. `last_only` keeps the last position's logits alone.
        """

    @abstractmethod
    def new_cache(self) -> Cache[Any]:
        """An empty cache for one batch of sequences."""
        # 【结构层】 缓存由调用方持有，不放在模型里，同一个模型因此可以同时续写互不相干的几段文本。

    def init_matrices(self, std: float) -> None:
        init_matrices(self, std)

    def run_layer(self, layer: nn.Module, *inputs: Any, cache: Any = None) -> Tensor:
        """Call `layer(*inputs, cache)`, recomputing it in backward if checkpointing is on."""
        recompute = self.gradient_checkpointing and torch.is_grad_enabled() and cache is None
        # 【工程层】 带缓存时不重算：写缓存有副作用，再算一遍会把同一批词元存进去两次。
        out: Tensor = (
            checkpoint(layer, *inputs, None, use_reentrant=False)
            if recompute
            else layer(*inputs, cache)
        )
        # 【工程层】 选用非重入的实现。重入式的检查点在所有输入都不需要梯度时（比如冻结了词元嵌入），
        # 连层内参数的梯度也不会算。
        return out

    def update_routing_bias(self, speed: float = 0.001) -> None:
        """Call after each optimizer step, in every process. Does nothing in a dense model."""
        # 【结构层】 路由偏置没有梯度，优化器不会动它。训练循环若漏掉这一步，损失照样下降，负载均衡却从未生效。
        for module in self.modules():
            if isinstance(module, BalancedRouter):
                module.update_bias(speed)


def init_matrices(module: nn.Module, std: float) -> None:
    for parameter in module.parameters():
        if parameter.ndim > 1 and not parameter.is_meta:
            nn.init.normal_(parameter, std=std)
            # 【算法层】 只有矩阵从正态分布取值；归一化的增益是一维的，保持初始的 1。


def check_inputs(
    input_ids: Tensor,
    attention_mask: Tensor | None,
    labels: Tensor | None,
    past: int,
    last_only: bool,
) -> None:
    """Refuse shapes that would otherwise broadcast into a wrong result."""
    require(input_ids.ndim == 2 and input_ids.numel() > 0, "input_ids must be (batch, length ≥ 1)")
    spanned = (len(input_ids), past + input_ids.shape[1])
    # 【结构层】 填充掩码要盖住缓存里的旧词元和本次的新词元，所以解码时它比 input_ids 长。
    require(
        attention_mask is None or attention_mask.shape == spanned,
        f"attention_mask must span cached and new tokens: {spanned}",
    )
    require(
        labels is None or (labels.shape == input_ids.shape and not last_only),
        "labels need the shape of input_ids, and last_only=False",
    )
