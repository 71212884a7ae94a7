"""Sampling, one token at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from model_src.layers.causal_lm import CausalLM
from model_src.layers.config import require


def sample(
    logits: Tensor, temperature: float, top_p: float, generator: torch.Generator | None = None
) -> Tensor:
    """Draw one token for each row of logits (batch, vocabulary). Temperature 0 is greedy."""
    if temperature == 0:
        return logits.argmax(dim=-1)
    centered = logits.float() - logits.amax(dim=-1, keepdim=True)
    probs = (centered / temperature).softmax(dim=-1)
    if top_p < 1:
        ranked, order = probs.sort(dim=-1, descending=True, stable=True)
        before = ranked.cumsum(dim=-1) - ranked
        probs = probs.scatter(1, order, ranked.masked_fill(before >= top_p, 0))
    return torch.multinomial(probs, 1, generator=generator).squeeze(1)


@torch.no_grad()
def stream(
    model: CausalLM,
    input_ids: Tensor,
    attention_mask: Tensor | None = None,
    *,
    max_new_tokens: int,
    temperature: float = 1.0,
    top_p: float = 1.0,
    eos_id: int | None = None,
    generator: torch.Generator | None = None,
) -> Iterator[Tensor]:
    """Yield each step's tokens (batch,). A finished row repeats `eos_id` until all have ended.

    Pad prompts on the left, and put a model that has dropout in eval mode first.
    """
    require(temperature >= 0 and 0 < top_p <= 1, "need temperature ≥ 0 and 0 < top_p ≤ 1")
    require(attention_mask is None or bool(attention_mask[:, -1].all()), "pad prompts on the left")
    cache = model.new_cache()
    finished = input_ids.new_zeros(len(input_ids), dtype=torch.bool)
    step_ids = input_ids
    for _ in range(max_new_tokens):
        logits = model(step_ids, attention_mask, cache=cache, last_only=True).logits[:, -1]
        tokens = sample(logits, temperature, top_p, generator)
        if eos_id is not None:
            tokens = tokens.masked_fill(finished, eos_id)
            finished = tokens == eos_id
        yield tokens
        if eos_id is not None and finished.all():
            return
        step_ids = tokens.unsqueeze(1)
        if attention_mask is not None:
            attention_mask = F.pad(attention_mask, (0, 1), value=1)


def generate(
    model: CausalLM, input_ids: Tensor, attention_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """The prompt followed by all that `stream` yields, given the same options."""
    steps = [tokens.unsqueeze(1) for tokens in stream(model, input_ids, attention_mask, **options)]
    return torch.cat([input_ids, *steps], dim=1)
