"""Texts and conversations become rows of tokens, kept on disk."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from model_src.training.batches import count_targets
from model_src.training.storage import read_versioned, to_json
from model_src.training.tokenizer import Codec, Message

FILES = ("rows.bin", "ends.bin", "split.json")


def pack(texts: Iterable[str], codec: Codec, length: int) -> Iterator[Tensor]:
    """Rows of `length` tokens; the last may be shorter."""
    # 【结构层】 序列打包：把文档首尾相接，再切成等长的行。文档长短悬殊，各占一行的话，大量计算会花在填充词元上。
    # 代价是一行里后面的文档看得到前面无关的文档，这里没有另加掩码，靠结束词元提示模型话题已经换了。
    waiting: list[int] = []
    source = iter(texts)
    while chunk := list(islice(source, 256)):
        for ids in codec.encode(chunk):
            # 【工程层】 成批地交给分词器，它才能用多个线程同时切分。
            waiting += [*ids, codec.end]
        whole = len(waiting) // length * length
        # 【算法层】 攒了 5000 个词元而行长是 2048 时，切出 5000//2048=2 行，剩下的 5000-4096=904 个留给下一行。
        for start in range(0, whole, length):
            ids = waiting[start : start + length]
            yield make_row(ids, ids)
            # 【算法层】 预训练的标签就是输入本身，错开一位的事留给损失函数去做。
        del waiting[:whole]
    if len(waiting) > 1:
        yield make_row(waiting, waiting)


def chat_rows(
    conversations: Iterable[list[Message]], codec: Codec, length: int
) -> Iterator[Tensor | None]:
    """One row a conversation, cut to `length`; None if that leaves nothing to learn."""
    # 【结构层】 对话不打包，一段占一行。使用时，对话的前面不会有别人的对话，训练时也不该有。
    for messages in conversations:
        ids, labels = codec.render(messages)
        row = make_row(ids[:length], labels[:length])
        # 【算法层】 截断处不补结束词元：回答并没有说完，补上就是在教模型半途而废。
        yield row if count_targets([row]) else None
        # 【工程层】 提问太长时，截断之后一个回答的词元都不剩，这样的行只耗计算，没有梯度。


def make_row(ids: list[int], labels: list[int]) -> Tensor:
    # 【数据流层】 图例：S=len(ids)
    return torch.from_numpy(np.array([ids, labels], dtype=np.int64).T)
    # 【数据流层】 shape=(S, 2) | dtype=torch.int64


def write_rows(rows: Iterable[Tensor | None], folder: Path, held_out: int) -> tuple[int, int]:
    """Store rows for `Corpus`. Return how many were stored, and how many were None."""
    ends, skipped = [0], 0
    with (folder / "rows.bin").open("wb") as file:
        for row in rows:
            if row is None:
                skipped += 1
                continue
            file.write(row.numpy().astype("<i4").tobytes())
            # 【工程层】 16 位整数只能表示 2^16=65536 个编号，装不下 DeepSeek 的词表，所以用 32 位。
            ends.append(ends[-1] + len(row))
    np.array(ends, dtype="<i8").tofile(folder / "ends.bin")
    total = len(ends) - 1
    n_train = total - max(1, min(held_out, total // 10))
    # 【算法层】 验证集取末尾连续的一段，而不是随机抽行。一篇长文档占好几行，随机抽的话，
    # 同一篇文档的其余部分就在训练集里，测出的损失会偏低。
    (folder / "split.json").write_bytes(to_json({"training_rows": n_train}))
    return total, skipped


class Corpus:
    # 【结构层】 切分好的全部数据：前面是训练集，末尾是验证集。分词只做一次，此后各进程都按行号来读。
    def __init__(self, folder: Path) -> None:
        self.ends = np.fromfile(folder / "ends.bin", dtype="<i8")
        self.pairs = np.memmap(folder / "rows.bin", dtype="<i4", mode="r").reshape(-1, 2)
        # 【工程层】 内存映射：用到哪一行才从磁盘读哪一行，数据可以比内存大，同一台机器上的进程还共用操作系统的缓存。
        self.n_train: int = read_versioned(folder / "split.json")["training_rows"]
        self.held_out = [self.row(index) for index in range(self.n_train, len(self.ends) - 1)]

    def row(self, index: int) -> Tensor:
        start, end = map(int, self.ends[index : index + 2])
        return torch.from_numpy(np.array(self.pairs[start:end], dtype=np.int64))
        # 【数据流层】 shape=(end-start, 2) | dtype=torch.int64
