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

    logits: Tensor
    loss: Tensor | None = None
    lm_loss: Tensor | None = None


class CausalLM(nn.Module, ABC):
    config: ModelConfig
    gradient_checkpointing = False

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

    def init_matrices(self, std: float) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1 and not parameter.is_meta:
                nn.init.normal_(parameter, std=std)

    def run_layer(self, layer: nn.Module, *inputs: Any, cache: Any = None) -> Tensor:
        """Call `layer(*inputs, cache)`, recomputing it in backward if checkpointing is on."""
        recompute = self.gradient_checkpointing and torch.is_grad_enabled() and cache is None
        out: Tensor = (
            checkpoint(layer, *inputs, None, use_reentrant=False)
            if recompute
            else layer(*inputs, cache)
        )
        return out

    def update_routing_bias(self, speed: float = 0.001) -> None:
        """Call after each optimizer step, in every process. Does nothing in a dense model."""
        for module in self.modules():
            if isinstance(module, BalancedRouter):
                module.update_bias(speed)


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
    require(
        attention_mask is None or attention_mask.shape == spanned,
        f"attention_mask must span cached and new tokens: {spanned}",
    )
    require(
        labels is None or (labels.shape == input_ids.shape and not last_only),
        "labels need the shape of input_ids, and last_only=False",
    )
