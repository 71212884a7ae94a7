"""State that a model keeps between decoding steps."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from model_src.errors import ModelError

State = TypeVar("State")


@dataclass
class Cache(Generic[State]):
    """One state a layer. The model's forward adds to `length` after its last layer."""

    # 【结构层】 键值缓存。因果模型里，后来的词元不会改变前面词元的任何中间结果，所以算过的存下来就能一直用。
    # 每层存什么由模型决定，这里只统一记录已经处理了多少个词元。

    layers: list[State]
    length: int = 0


class SequenceBuffer:
    """A tensor of any rank that grows along its second-last axis."""

    # 【结构层】 沿序列方向增长的存储区：预留空位，新词元直接写在末尾。
    # 【工程层】 每步用 torch.cat 接长，就要把全部历史复制一遍，总的复制量随生成长度的平方增长。

    def __init__(self) -> None:
        self.storage: Tensor | None = None
        self.length = 0

    def append(self, new: Tensor) -> Tensor:
        """Store `new`, and return a view of everything stored."""
        start, end = self.length, self.length + new.shape[-2]
        old = new[..., :0, :] if self.storage is None else self.storage
        if old.shape[:-2] != new.shape[:-2]:
            raise ModelError(f"the cache holds a batch of {len(old)}, not {len(new)}")
            # 【工程层】 必须显式检查：批大小为 1 的输入会被广播进缓存的每一行，不会自己报错。
        if self.storage is None or end > old.shape[-2]:
            self.storage = new.new_empty(*new.shape[:-2], end + end // 2, new.shape[-1])
            # 【算法层】 写满时多留一半。容量按等比数列增长，平均到每个词元的搬运量是常数。
            self.storage[..., :start, :] = old[..., :start, :]
        self.storage[..., start:end, :] = new
        # 【工程层】 原地写入是为推理准备的；训练时整段序列一次算完，不需要缓存。
        self.length = end
        return self.storage[..., :end, :]
        # 【数据流层】 dtype=new.dtype，返回的是视图，不复制数据，也不含尚未写入的空位
