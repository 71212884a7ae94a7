"""Which rows a step sees, and how rows become a batch. Needs only torch."""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from model_src.layers.loss import IGNORE


class Batch(NamedTuple):
    # 【结构层】 一个小批次，字段的顺序就是模型的参数顺序。它由若干“行”叠成；
    # 一行是一条训练序列，每个位置有两个数：词元的编号和它的标签。
    input_ids: Tensor
    attention_mask: Tensor | None
    labels: Tensor


def collate(rows: Sequence[Tensor], device: torch.device) -> Batch:
    """Stack rows, each (length, 2), padding them on the right."""
    # 【数据流层】 图例：B=batch，S=longest
    lengths = [len(row) for row in rows]
    batch, longest = len(rows), max(lengths)
    padded = pad_sequence(list(rows), batch_first=True, padding_value=IGNORE).to(device)
    # 【数据流层】 padded.shape=(B, S, 2) | dtype=torch.int64
    # 【工程层】 只补到这一批里最长的那条，而不是序列长度的上限，短对话就不必为填充词元白白计算。
    ids, labels = padded.unbind(dim=2)
    # 【数据流层】 labels.shape=(B, S) | dtype=torch.int64
    real = None
    if sum(lengths) < batch * longest:
        real = ids != IGNORE
        # 【数据流层】 real.shape=(B, S) | dtype=torch.bool
        # 【算法层】 填充在右侧，因果掩码本就让真实词元看不到它们。仍要给出填充掩码，是为了不把它们计入专家的负载。
    return Batch(ids.clamp(min=0), real, labels)
    # 【工程层】 IGNORE 是负数，不能拿去查嵌入表。填充处换成哪个合法的编号都可以，所以不需要专门的填充词元。


def count_targets(rows: Sequence[Tensor]) -> int:
    """How many tokens of these rows the loss covers."""
    return sum(int((row[1:, 1] != IGNORE).sum()) for row in rows)
    # 【算法层】 每行的第一个词元没有上文，不被预测；标签为 IGNORE 的也不算。


def rows_of_step(step: int, batch_size: int, n_rows: int, seed: int) -> list[int]:
    """The row numbers of one optimizer step, over all processes."""
    # 【结构层】 数据的顺序只由步数和种子决定，没有“读到哪里”这样的状态。中断之后，知道步数就能原样接上。
    places = [divmod(step * batch_size + index, n_rows) for index in range(batch_size)]
    # 【算法层】 把各个训练轮次首尾相接，商是第几轮，余数是这一轮里的第几条。一批可以跨过两轮的边界，
    # 所以每一批都是满的，也没有哪一行被丢掉。
    return [int(_shuffled(n_rows, seed, epoch)[place]) for epoch, place in places]


def derive_seed(*parts: object) -> int:
    return random.Random(repr(parts)).getrandbits(63)
    # 【工程层】 不用“种子加步数”：那样 0 号种子的第 1 步与 1 号种子的第 0 步会得到相同的随机数。
    # 也不用内置的 hash，它对字符串的结果每次启动都不同。


@lru_cache(maxsize=2)
def _shuffled(n_rows: int, seed: int, epoch: int) -> Tensor:
    generator = torch.Generator().manual_seed(derive_seed("order", seed, epoch))
    # 【工程层】 用独立的生成器，模型消耗了多少随机数都不影响数据的顺序。
    return torch.randperm(n_rows, generator=generator)
    # 【数据流层】 shape=(n_rows,) | dtype=torch.int64
