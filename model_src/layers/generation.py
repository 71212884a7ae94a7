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
    # 【数据流层】 图例：B=input_ids.shape[0]，V=model.config.vocab_size
    if temperature == 0:
        return logits.argmax(dim=-1)
        # 【数据流层】 shape=(B,) | dtype=torch.int64
        # 【算法层】 贪心解码，也就是采样温度趋于 0 的极限。
    centered = logits.float() - logits.amax(dim=-1, keepdim=True)
    # 【工程层】 softmax 不受整体平移的影响。先减去最大值，再小的温度也不会把分数除成正无穷。
    # 温度本身还要有个下限，否则它在 float32 里会被舍入成 0。
    probs = (centered / max(temperature, 1e-30)).softmax(dim=-1)
    # 【数据流层】 probs.shape=(B, V) | dtype=torch.float32
    # 【算法层】 温度低于 1 拉大差距，高于 1 抹平差距。分数相差 1 的两个词元，概率之比是 exp(1)≈2.718；
    # 温度降到 0.5，就成了 exp(2)≈7.389。
    if top_p < 1:
        ranked, order = probs.sort(dim=-1, descending=True, stable=True)
        before = ranked.cumsum(dim=-1) - ranked
        # 【数据流层】 before.shape=(B, V) | dtype=torch.float32
        # 【算法层】 核采样：从高到低保留词元，直到累计概率够 top_p 为止。这里算的是排在自己之前的累计概率，
        # 所以第一名总能留下。概率为 0.5、0.3、0.15、0.05 而阈值取 0.7 时，留下前两个。
        probs = probs.scatter(1, order, ranked.masked_fill(before >= top_p, 0))
    return torch.multinomial(probs, 1, generator=generator).squeeze(1)
    # 【数据流层】 shape=(B,) | dtype=torch.int64
    # 【工程层】 multinomial 只看相对大小，截断之后不必重新归一化。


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
    # 【结构层】 自回归生成。第一步是预填充，整段提示词一次算完并写入键值缓存；此后每步只送入刚生成的一个词元。
    require(temperature >= 0 and 0 < top_p <= 1, "need temperature ≥ 0 and 0 < top_p ≤ 1")
    require(attention_mask is None or bool(attention_mask[:, -1].all()), "pad prompts on the left")
    # 【工程层】 续写用的是最后一列的输出，那里必须是真实词元，所以长短不一的提示词要在左侧填充。
    cache = model.new_cache()
    finished = input_ids.new_zeros(len(input_ids), dtype=torch.bool)
    step_ids = input_ids
    for _ in range(max_new_tokens):
        logits = model(step_ids, attention_mask, cache=cache, last_only=True).logits[:, -1]
        # 【数据流层】 logits.shape=(B, V) | dtype=model
        tokens = sample(logits, temperature, top_p, generator)
        if eos_id is not None:
            tokens = tokens.masked_fill(finished, eos_id)
            finished = tokens == eos_id
            # 【数据流层】 finished.shape=(B,) | dtype=torch.bool
            # 【算法层】 已经结束的行不断重复结束词元，陪其余的行走完，整批的形状保持不变。
        yield tokens
        if eos_id is not None and finished.all():
            return
        step_ids = tokens.unsqueeze(1)
        # 【数据流层】 step_ids.shape=(B, 1) | dtype=torch.int64
        if attention_mask is not None:
            attention_mask = F.pad(attention_mask, (0, 1), value=1)


def generate(
    model: CausalLM, input_ids: Tensor, attention_mask: Tensor | None = None, **options: Any
) -> Tensor:
    """The prompt followed by all that `stream` yields, given the same options."""
    steps = [tokens.unsqueeze(1) for tokens in stream(model, input_ids, attention_mask, **options)]
    return torch.cat([input_ids, *steps], dim=1)
